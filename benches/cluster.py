"""The cases for `--kube`, on the cluster of scripts/cluster. Its nodes share this machine's cores."""

import json
import os
import resource
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from cases import MEMORY_TARGET, Bench, by_name
from peers import JOB, JOBS
from table import figure, megabytes, row, verdict, within
from timing import Shell, in_turn

SCRIPT = Path(__file__).resolve().parent.parent / "scripts/cluster"
#: The nodes go on removing a pod after the API server has forgotten it.
SECONDS_TO_SETTLE = 5


@dataclass(frozen=True)
class Cost:
    """Of one job."""

    seconds: float
    requests: float
    own_processor_seconds: float
    api_processor_seconds: float


class Cluster:
    def __init__(self, bench: Bench) -> None:
        if "OCDOCK_TEST_CLUSTER" not in os.environ:
            raise SystemExit("error: this case needs a cluster; run `make bench BENCH=cluster`")
        self._bench, self._folder = bench, Path(os.environ["OCDOCK_TEST_CLUSTER"])
        registry = os.environ["OCDOCK_TEST_REGISTRY"]
        self._flags = ["--kube", f"--registry={registry}/bench", "--kube-pull-secret=registry"]
        login = {"auths": {registry: {"username": "tester", "password": "made-up"}}}
        variables = {
            "KUBECONFIG": os.environ["KUBECONFIG"],
            "DOCKER_AUTH_CONFIG": json.dumps(login),
            "OCDOCK_HELPER_IMAGE": "ocdock-test/busybox:1",
        }
        self._shell = replace(bench.main, env={**bench.env, **variables})
        # Eight jobs fill both nodes, so both have the image afterwards.
        self.run(JOBS)

    def run(self, jobs: int, script: str = JOB, *flags: str, **keys: object) -> Cost:
        time.sleep(SECONDS_TO_SETTLE)
        before = self._totals()
        run = self._bench.ocdock.run(self._shell, jobs, script, *self._flags, *flags, **keys)
        used = [after - earlier for earlier, after in zip(before, self._totals(), strict=True)]
        return Cost(*(total / jobs for total in (run.seconds, *used)))

    def bare_pods(self) -> float:
        """Creates eight pods that run `true` in the jobs' image, waits for their end, and deletes them."""
        sent = (event.get("requestObject", {}) for event in self._audit())
        spec = [it["spec"] for it in sent if it.get("kind") == "Pod"][-1]
        container = {key: spec["containers"][0][key] for key in ("name", "image", "resources")}
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"generateName": "bare-", "labels": {"bare": "yes"}},
            "spec": {
                "restartPolicy": "Never",
                "automountServiceAccountToken": False,
                "imagePullSecrets": spec["imagePullSecrets"],
                "containers": [{**container, "command": ["true"]}],
            },
        }
        file = self._bench.scratch / "pods.json"
        file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": [pod] * JOBS}))
        steps = (
            ["create", "--validate=false", f"--filename={file}"],
            ["wait", "pods", "--selector=bare", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=5m"],
            ["delete", "pods", "--selector=bare", "--wait=false"],
        )
        shell = Shell(self._bench.scratch, os.environ)
        time.sleep(SECONDS_TO_SETTLE)
        return sum(shell.time([SCRIPT, "kubectl", *step]).seconds for step in steps)

    def _audit(self) -> Iterator[dict[str, Any]]:
        with (self._folder / "audit.jsonl").open() as lines:
            yield from map(json.loads, lines)

    def _totals(self) -> tuple[float, float, float]:
        """So far: ocdock's requests, its processor time, and the API server's."""
        requests = sum(event["stage"] == "RequestReceived" for event in self._audit())
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        stat = Path(f"/proc/{int((self._folder / 'api.pid').read_text())}/stat").read_text()
        ticks = sum(map(int, stat.rsplit(")", 1)[1].split()[11:13]))
        return requests, children.ru_utime + children.ru_stime, ticks / os.sysconf("SC_CLK_TCK")


def cluster_floor(bench: Bench) -> Iterator[str]:
    cluster = Cluster(bench)
    ours, bare = in_turn(bench.repeats, lambda: cluster.run(JOBS).seconds * JOBS, cluster.bare_pods)
    yield within("8 jobs as pods, nothing changed", ours, "8 bare pods", bare, 1.5)


def cluster_jobs(bench: Bench) -> Iterator[str]:
    cluster, many = Cluster(bench), bench.scaled(500)
    rounds = [(cluster.run(many // 10), cluster.run(many)) for _ in range(bench.slow_repeats)]
    tenth, ours = zip(*rounds, strict=True)
    case, peer = f"{many} jobs as pods", f"{many // 10} jobs"
    yield within(f"{case}, per job", [it.seconds for it in ours], peer, [it.seconds for it in tenth], 1)
    sent, by_tenth = (median(it.requests for it in costs) for costs in (ours, tenth))
    cells = f"{sent:.2f}", f"{peer}: {by_tenth:.2f}", f"{sent / by_tenth:.2f}×"
    yield row(f"{case}, API requests per job", *cells, verdict("at most 1×", sent <= by_tenth))
    own, api = [it.own_processor_seconds for it in ours], [it.api_processor_seconds for it in ours]
    yield row(f"{case}, processor time per job", figure(own), f"the API server: {figure(api)}", "", "")


def cluster_width(bench: Bench) -> Iterator[str]:
    cluster, many = Cluster(bench), bench.scaled(64)
    pause = 10 + many

    def peak(jobs: int, seconds: int) -> int:
        bench.ocdock.peak = 0
        took = cluster.run(jobs, f"sleep {seconds}", f"-j{jobs}", cores=0.01).seconds * jobs
        if jobs > 1 and took > 2 * seconds:
            raise SystemExit(f"error: {jobs} jobs took {took:.0f} s, so they did not all run at once")
        return bench.ocdock.peak

    alone, together = peak(1, 0), peak(many, pause)
    each = f"one job: {megabytes(alone)}, so {(together - alone) / (many - 1) / 1e3:.0f} kB for each more"
    target = verdict(f"under {megabytes(MEMORY_TARGET)}", together < MEMORY_TARGET)
    yield row(f"{many} pods at once, peak memory", megabytes(together), each, "", target)


CASES = by_name(cluster_floor, cluster_jobs, cluster_width)
