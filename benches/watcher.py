"""A running `ocdock --watch`. Its use of the processor and of memory is read from Linux's /proc."""

import os
import queue
import signal
import subprocess
import threading
import time
from pathlib import Path

from timing import Command, Shell

PATIENCE_SECONDS = 600


class Watcher:
    def __init__(self, shell: Shell, command: Command) -> None:
        self._process = subprocess.Popen(
            command,
            cwd=shell.folder,
            env=shell.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        #: Each with the moment at which it came; an empty one ends the output.
        self._lines: queue.Queue[tuple[float, str]] = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def close(self) -> None:
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def wait_for(self, text: str) -> float:
        """The `perf_counter` of the next line that holds `text`."""
        passed_over = ""
        while True:
            moment, line = self._lines.get(timeout=PATIENCE_SECONDS)
            if text in line:
                return moment
            if not line:
                raise SystemExit(f"{passed_over[-4000:]}\nerror: --watch ended before it said {text!r}")
            passed_over += line

    def share_of_a_core(self, seconds: float) -> float:
        before = self._processor_seconds()
        time.sleep(seconds)
        return (self._processor_seconds() - before) / seconds

    def peak_bytes(self) -> int:
        return 1024 * int(self._proc("status").split("VmHWM:")[1].split()[0])

    def _processor_seconds(self) -> float:
        """Its own, and those of the children that it has waited for."""
        ticks = self._proc("stat").rsplit(")", 1)[1].split()[11:15]
        return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")

    def _proc(self, name: str) -> str:
        return Path(f"/proc/{self._process.pid}/{name}").read_text()

    def _read(self) -> None:
        for line in self._process.stdout or ():
            self._lines.put((time.perf_counter(), line))
        self._lines.put((time.perf_counter(), ""))
