"""Running commands against the clock."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Usage:
    seconds: float
    #: Of the largest process, or child of one.
    peak_bytes: int


@dataclass(frozen=True)
class Shell:
    """A folder and an environment to run commands in."""

    folder: Path
    env: Mapping[str, str]

    def ask(self, *command: str | Path) -> str:
        return subprocess.check_output(command, cwd=self.folder, env=self.env, text=True).strip()

    def time(self, *commands: Command, stdout: IO[bytes] | None = None) -> Usage:
        """Starts all commands at once and waits for the last. A failure ends the benchmark."""
        with tempfile.TemporaryFile() as log:
            started = time.perf_counter()
            processes = [
                subprocess.Popen(
                    command,
                    cwd=self.folder,
                    env=self.env,
                    stdin=subprocess.DEVNULL,
                    stdout=stdout or log,
                    stderr=log,
                )
                for command in commands
            ]
            peak = max(_wait_for_peak(process) for process in processes)
            seconds = time.perf_counter() - started
            for process in processes:
                if process.returncode != 0:
                    log.seek(0)
                    tail = log.read()[-4000:].decode(errors="replace")
                    raise SystemExit(f"{tail}\nerror: exit {process.returncode} from {process.args!r}")
        return Usage(seconds, peak)


def _wait_for_peak(process: "subprocess.Popen[bytes]") -> int:
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss * (1 if os.uname().sysname == "Darwin" else 1024)


def in_turn(repeats: int, *contenders: Callable[[], float], alternate: bool = True) -> list[list[float]]:
    """Each contender's times. They take turns, so that a slow spell of the machine hits them alike.

    Every other round is backwards, as the engine is still clearing up after one when the next starts.
    """
    times: list[list[float]] = [[] for _ in contenders]
    for number in range(repeats):
        turns = list(zip(contenders, times, strict=True))
        for contender, own in reversed(turns) if alternate and number % 2 else turns:
            own.append(contender())
    return times
