"""ocdock, with a pack and a home of its own."""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from peers import JOB, JOBS
from timing import Shell


@dataclass(frozen=True)
class Run:
    seconds: float
    stage_seconds: float
    bytes_sent: int


@dataclass
class Ocdock:
    binary: Path
    image: str
    pack: Path
    #: The largest peak memory of any run so far, in bytes.
    peak: int = field(default=0, init=False)

    def write(self, path: str, content: object) -> None:
        (self.pack / path).parent.mkdir(parents=True, exist_ok=True)
        (self.pack / path).write_text(json.dumps(content))

    def run(self, shell: Shell, jobs: int = JOBS, script: str = JOB, **keys: object) -> Run:
        """Runs `script` in that many jobs, eight at a time. Each must pass."""
        matrix = {"n": [str(number) for number in range(jobs)]}
        self.write("recipes/job.yaml", {"image": self.image, "matrix": matrix, "run": script, **keys})
        out = self.pack.with_name("out")
        usage = shell.time([self.binary, f"--pack={self.pack}", f"--out={out}", f"-j{JOBS}", "job"])
        summary = json.loads((out / "summary.json").read_text())
        shutil.rmtree(out)
        if [job["verdict"] for job in summary["jobs"]] != ["passed"] * jobs:
            raise SystemExit(f"error: not all of {jobs} jobs passed: {summary}")
        self.peak = max(self.peak, usage.peak_bytes)
        return Run(usage.seconds, summary["stage"]["seconds"], summary["stage"]["bytes_sent"])

    def forget(self, shell: Shell) -> None:
        """Removes the stages and the stat cache, so that the next run is a first run."""
        shell.time([self.binary, "clean", "--all"])
        shutil.rmtree(self._state(shell), ignore_errors=True)

    def stage_sizes(self, shell: Shell) -> list[int]:
        """The size of each stage's own layer, as the engine reports it."""
        key = next((self._state(shell) / "stages").iterdir()).name
        label = '--format={{index .Config.Labels "ocdock.owner"}}'
        owner = shell.ask("docker", "image", "inspect", label, f"ocdock-stage:{key}")
        images = shell.ask("docker", "images", "--all", "--quiet", f"--filter=label=ocdock.owner={owner}")
        history = ["docker", "history", "--human=false", "--format={{.Size}}"]
        return [int(shell.ask(*history, image).split()[0]) for image in images.split()]

    @staticmethod
    def _state(shell: Shell) -> Path:
        home = Path(shell.env["HOME"])
        on_macos = home / "Library/Application Support/ocdock"
        return on_macos if on_macos.exists() else home / ".local/state/ocdock"
