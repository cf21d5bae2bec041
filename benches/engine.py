"""The least that an engine needs for the eight jobs, when no client has to start."""

import http.client
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from peers import JOB, JOBS


@dataclass(frozen=True)
class Engine:
    socket_path: str
    #: Has the checkout in it already.
    image: str

    def run_jobs(self) -> float:
        """The seconds to create, attach to, start, await and remove each job's container."""
        started = time.perf_counter()
        with ThreadPoolExecutor(JOBS) as pool:
            codes = list(pool.map(lambda _: self._run_job(), range(JOBS)))
        if any(codes):
            raise SystemExit(f"error: the jobs ended with {codes}")
        return time.perf_counter() - started

    def _run_job(self) -> int:
        config = {
            "Image": self.image,
            "Entrypoint": ["sh", "-ec", JOB],
            "HostConfig": {"LogConfig": {"Type": "none"}},
        }
        container = f"/containers/{self._request('POST', '/containers/create', config)['Id']}"
        try:
            with closing(self._send("POST", f"{container}/attach?stream=1&stdout=1&stderr=1")) as output:
                self._request("POST", f"{container}/start")
                output.read()
            return int(self._request("POST", f"{container}/wait")["StatusCode"])
        finally:
            self._request("DELETE", f"{container}?force=true&v=true")

    def _request(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        with closing(self._send(method, path, body)) as response:
            answer: dict[str, Any] = json.loads(response.read() or "{}")
        return answer

    def _send(self, method: str, path: str, body: object = None) -> http.client.HTTPResponse:
        connection = http.client.HTTPConnection("localhost")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(self.socket_path)
        headers = {"Content-Type": "application/json", "Connection": "close"}
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        response = connection.getresponse()
        if response.status >= http.HTTPStatus.MULTIPLE_CHOICES:
            raise SystemExit(f"error: {method} {path} gave {response.status}: {response.read().decode()}")
        return response
