"""The other ways to run eight jobs on a checkout. Each method gives the seconds that it took."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from timing import Shell
from tree import path_of

JOBS = 8
#: What every job does: it fails unless it has a copy of the checkout that it can write to.
JOB = f"test -f {path_of(0)} && echo written >> {path_of(0)}"


@dataclass(frozen=True)
class Peers:
    #: In the checkout.
    shell: Shell
    image: str
    #: For their configuration files.
    scratch: Path

    def floor(self, jobs: int = JOBS) -> float:
        return self.shell.time(*[["docker", "run", "--rm", self.image, "true"]] * jobs).seconds

    def git_status(self) -> float:
        return self.shell.time(["git", "status", "--porcelain"]).seconds

    def compose(self, check: str = "true") -> float:
        """With a bind mount. Its jobs only read, as they would write to the checkout itself."""
        service = {
            "image": self.image,
            "network_mode": "bridge",
            "volumes": [f"{self.shell.folder}:/checkout:ro"],
            "working_dir": "/checkout",
            "command": ["sh", "-ec", f"{check}; test -f {path_of(0)}"],
        }
        file = self._write("compose.yaml", {"services": {f"job{n}": service for n in range(JOBS)}})
        compose = ["docker-compose", f"--project-name={self.scratch.name}", f"--file={file}"]
        try:
            up = self.shell.time([*compose, "up", "--abort-on-container-failure"])
        finally:
            down = self.shell.time([*compose, "down"])
        return up.seconds + down.seconds

    def build_and_run(self, check: str = "true", *, is_first: bool = False) -> float:
        """`docker build` with `COPY`, by BuildKit, and then a `docker run` for each job."""
        dockerfile, tag = self.scratch / "Dockerfile", self.built_image
        dockerfile.write_text(f"FROM {self.image}\nCOPY . /checkout\nWORKDIR /checkout\n")
        dockerfile.with_suffix(".dockerignore").write_text(".git\n")
        context = self.shell.folder
        if is_first:
            # BuildKit keeps a context by its folder, and would send only what has changed there.
            context = self.scratch / f"context-{os.urandom(4).hex()}"
            shutil.copytree(self.shell.folder, context, ignore=shutil.ignore_patterns(".git"))
        build = [self._builder, "build", f"--file={dockerfile}", f"--tag={tag}", f"--label={self._label}"]
        build += ["--no-cache"] if is_first else []
        seconds = self._with_buildkit.time([*build, context]).seconds
        if is_first:
            shutil.rmtree(context)
        run = ["docker", "run", "--rm", tag, "sh", "-ec", f"{check}; {JOB}"]
        return seconds + self.shell.time(*[run] * JOBS).seconds

    def import_files(self) -> float:
        """The engine's least work to get the files into a layer: it unpacks a tar that is ready."""
        archive = self.scratch / "files.tar"
        # The classic store would skip a layer that it has.
        (self.scratch / "stamp").write_bytes(os.urandom(8))
        self.shell.ask("tar", "-cf", archive, "--exclude=.git", ".", "-C", self.scratch, "stamp")
        seconds = self.shell.time(["docker", "import", f"--change=LABEL {self._label}", archive]).seconds
        archive.unlink()
        return seconds

    @property
    def built_image(self) -> str:
        return f"{self.scratch.name.replace('_', 'x')}:copy"

    @cached_property
    def has_classic_store(self) -> bool:
        return "io.containerd" not in self.shell.ask("docker", "info", "--format={{.DriverStatus}}")

    def remove_images(self) -> None:
        listed = self.shell.ask("docker", "images", "--all", "--quiet", f"--filter=label={self._label}")
        if images := set(listed.split()):
            self.shell.ask("docker", "rmi", "--force", *images)

    @property
    def _label(self) -> str:
        return f"bench={self.scratch.name}"

    @property
    def _with_buildkit(self) -> Shell:
        return Shell(self.shell.folder, {**self.shell.env, "DOCKER_BUILDKIT": "1"})

    @cached_property
    def _builder(self) -> str:
        """The first `docker` on PATH that has BuildKit. From version 23 on, that takes the buildx plugin."""
        for folder in self.shell.env["PATH"].split(os.pathsep):
            if client := shutil.which("docker", path=folder):
                ask, env = [client, "build", "--help"], self._with_buildkit.env
                if subprocess.run(ask, env=env, capture_output=True, check=False).returncode == 0:
                    return client
        raise SystemExit("error: no `docker` on PATH builds with BuildKit\nhint: install its buildx plugin")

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
