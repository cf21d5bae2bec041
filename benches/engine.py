"""The least that an engine needs for eight containers, when no client has to start."""

import http.client
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from peers import JOBS


@dataclass(frozen=True)
class Engine:
    socket_path: str
    image: str

    def run_containers(self) -> float:
        """The seconds for the floor's work, done by bare requests."""
        started = time.perf_counter()
        with ThreadPoolExecutor(JOBS) as pool:
            codes = list(pool.map(lambda _: self._run_container(), range(JOBS)))
        if any(codes):
            raise SystemExit(f"error: empty containers ended with {codes}")
        return time.perf_counter() - started

    def _run_container(self) -> int:
        config = {"Image": self.image, "Entrypoint": ["true"], "HostConfig": {"LogConfig": {"Type": "none"}}}
        container = f"/containers/{self._request('POST', '/containers/create', config)['Id']}"
        try:
            self._request("POST", f"{container}/start")
            return int(self._request("POST", f"{container}/wait")["StatusCode"])
        finally:
            self._request("DELETE", f"{container}?force=true&v=true")

    def _request(self, method: str, path: str, body: object = None) -> dict[str, Any]:
        with closing(http.client.HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(self.socket_path)
            text = None if body is None else json.dumps(body)
            connection.request(method, path, text, {"Content-Type": "application/json"})
            response = connection.getresponse()
            answer: dict[str, Any] = json.loads(response.read() or "{}")
        if response.status >= http.HTTPStatus.MULTIPLE_CHOICES:
            raise SystemExit(f"error: {method} {path} gave {response.status}: {answer.get('message')}")
        return answer
