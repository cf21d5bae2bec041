"""The other ways to run eight jobs on a checkout. Each method gives the seconds that it took."""

import json
from dataclasses import dataclass
from pathlib import Path

from timing import Shell
from tree import path_of

JOBS = 8
#: What every job does: it fails unless it has a copy of the checkout that it can write to.
JOB = f"test -f {path_of(0)} && echo written >> {path_of(0)}"
COPY_THEN_JOB = (
    f"mkdir /checkout && cd /checkout && tar -C /source --exclude=.git -cf - . | tar -xf - && {JOB}"
)


@dataclass(frozen=True)
class Peers:
    #: In the checkout.
    shell: Shell
    image: str
    #: For their configuration files.
    scratch: Path

    def floor(self) -> float:
        return self.shell.time(*[["docker", "run", "--rm", self.image, "true"]] * JOBS).seconds

    def git_status(self) -> float:
        return self.shell.time(["git", "status", "--porcelain"]).seconds

    def copy_in_series(self) -> float:
        mount = f"--volume={self.shell.folder}:/source:ro"
        command = ["docker", "run", "--rm", mount, self.image, "sh", "-ec", COPY_THEN_JOB]
        return sum(self.shell.time(command).seconds for _ in range(JOBS))

    def compose(self) -> float:
        service = {
            "image": self.image,
            "network_mode": "bridge",
            "volumes": [f"{self.shell.folder}:/source:ro"],
            "command": ["sh", "-ec", COPY_THEN_JOB],
        }
        file = self._write("compose.yaml", {"services": {f"job{n}": service for n in range(JOBS)}})
        compose = ["docker-compose", f"--project-name={self.scratch.name}", f"--file={file}"]
        try:
            up = self.shell.time([*compose, "up", "--abort-on-container-failure"])
        finally:
            down = self.shell.time([*compose, "down"])
        return up.seconds + down.seconds

    def act(self) -> float:
        job = {
            "runs-on": "bench",
            "strategy": {"max-parallel": JOBS, "matrix": {"n": list(range(JOBS))}},
            "steps": [{"uses": "actions/checkout@v4"}, {"run": JOB, "shell": "sh"}],
        }
        file = self._write("workflow.yaml", {"name": self.scratch.name, "on": "push", "jobs": {"job": job}})
        command = ["act", f"--workflows={file}", f"--platform=bench={self.image}", "--pull=false", "--rm"]
        command += ["--network=bridge", "--container-daemon-socket=-", "--no-cache-server"]
        volumes = self.shell.ask("docker", "volume", "ls", "--quiet").split()
        seconds = self.shell.time(command).seconds
        if "act-toolcache" not in volumes:
            self.shell.ask("docker", "volume", "rm", "--force", "act-toolcache")
        return seconds

    def output(self, script: str) -> float:
        command = ["docker", "run", "--rm", "--log-driver=none", self.image, "sh", "-c", script]
        path = self.scratch / "output"
        with path.open("wb") as file:
            seconds = self.shell.time(command, stdout=file).seconds
        path.unlink()
        return seconds

    def _write(self, name: str, content: object) -> Path:
        (self.scratch / name).write_text(json.dumps(content))
        return self.scratch / name
