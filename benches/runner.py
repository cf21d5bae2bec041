"""ocdock, with a pack and a home of its own."""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path

from peers import JOB, JOBS
from timing import Command, Shell


@dataclass(frozen=True)
class Run:
    id: str
    seconds: float
    stage_seconds: float
    bytes_sent: int
    jobs_reused: int


@dataclass
class Ocdock:
    binary: Path
    image: str
    pack: Path
    #: The largest peak memory of any run so far, in bytes.
    peak: int = field(default=0, init=False)

    def command(self, jobs: int, script: str, *flags: str, **keys: object) -> Command:
        """Writes a recipe of that many jobs, and gives the command that runs it, eight at a time."""
        matrix = {"n": [str(number) for number in range(jobs)]}
        recipe = self.pack / "recipes/job.yaml"
        recipe.parent.mkdir(parents=True, exist_ok=True)
        recipe.write_text(json.dumps({"image": self.image, "matrix": matrix, "run": script, **keys}))
        return [self.binary, f"--pack={self.pack}", f"-j{JOBS}", *flags, "job"]

    def run(self, shell: Shell, jobs: int = JOBS, script: str = JOB, *flags: str, **keys: object) -> Run:
        """Runs `script` in that many jobs. Each must pass."""
        path = self.pack.with_name("summary.json")
        with path.open("wb") as file:
            usage = shell.time(self.command(jobs, script, "--json", *flags, **keys), stdout=file)
        summary = json.loads(path.read_text())
        if [job["verdict"] for job in summary["jobs"]] != ["passed"] * jobs:
            raise SystemExit(f"error: not all of {jobs} jobs passed: {summary}")
        self.peak = max(self.peak, usage.peak_bytes)
        stage, reused = summary["stage"], sum(bool(job.get("reused")) for job in summary["jobs"])
        return Run(summary["run"], usage.seconds, stage["seconds"], stage["bytes_sent"], reused)

    def forget(self, shell: Shell) -> None:
        """Removes the stages and the stat cache, so that the next run is a first run."""
        shell.time([self.binary, "clean", "--all"])
        shutil.rmtree(self._state(shell), ignore_errors=True)

    def count_stages(self, shell: Shell) -> int:
        key = next((self._state(shell) / "stages").iterdir()).name
        label = '--format={{index .Config.Labels "ocdock.owner"}}'
        owner = shell.ask("docker", "image", "inspect", label, f"ocdock-stage:{key}")
        images = shell.ask("docker", "images", "--all", "--quiet", f"--filter=label=ocdock.owner={owner}")
        return len(set(images.split()))

    @staticmethod
    def _state(shell: Shell) -> Path:
        home = Path(shell.env["HOME"])
        on_macos = home / "Library/Application Support/ocdock"
        return on_macos if on_macos.exists() else home / ".local/state/ocdock"
