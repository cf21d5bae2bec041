"""Checkouts generated from a seed."""

import random
import time
from pathlib import Path

from timing import Shell

SEED = 1
FILES_PER_FOLDER = 16
#: ocdock's stat cache remembers only files that are older than three seconds.
SETTLING_SECONDS = 3.1


def path_of(number: int) -> Path:
    folder = number // FILES_PER_FOLDER
    return Path(f"packages/package-{folder // 32}/src/module-{folder % 32}/source-{number}.ts")


def generate(shell: Shell, files: int, mean_size: int) -> None:
    """Fills the shell's folder with a committed tree of many small files and a few large ones."""
    rng = random.Random(SEED)
    weights = [rng.lognormvariate(0, 1.3) for _ in range(files)]
    unit = mean_size * files / sum(weights)
    for number, weight in enumerate(weights):
        path = shell.folder / path_of(number)
        if number % FILES_PER_FOLDER == 0:
            path.parent.mkdir(parents=True)
        path.write_text(rng.randbytes(round(weight * unit / 2)).hex())
    written = time.monotonic()

    # These settings write one uncompressed pack, which is much quicker than a file for each object.
    settings = ["core.compression=0", "core.bigFileThreshold=1", "gc.auto=0"]
    settings += ["user.name=bench", "user.email=bench@localhost"]
    git = ["git", *(word for setting in settings for word in ("-c", setting))]
    shell.ask(*git, "init", "--quiet", "--initial-branch=main")
    shell.ask(*git, "add", "--all")
    shell.ask(*git, "commit", "--quiet", "--message=Generated")
    time.sleep(max(0, written + SETTLING_SECONDS - time.monotonic()))
    shell.ask("git", "status")
