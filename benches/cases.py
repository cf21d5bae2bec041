"""What is measured. Each case yields rows of the table."""

import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from statistics import median

import tree
from engine import Engine
from peers import JOB, JOBS, Peers
from runner import Ocdock
from table import figure, megabytes, row, verdict, within
from timing import Shell, in_turn
from watcher import Watcher

MEMORY_TARGET = 100_000_000
#: The bases and deltas that docs/staging.md says are kept.
STAGES_TARGET = 4 + 6
SERVICE_SECONDS = 5
WATCHED_FILE = "saved.txt"
BUILD = "build with `COPY`, then run"
COMPOSE = "Compose with a bind mount"


@dataclass
class Bench:
    ocdock: Ocdock
    scratch: Path
    env: Mapping[str, str]
    #: Multiplies every size and count.
    scale: float
    repeats: int
    slow_repeats: int
    edits: Iterator[int] = field(default_factory=count, init=False)

    def scaled(self, size: int) -> int:
        return max(10, round(size * self.scale))

    def checkout(self, files: int, mean_size: int) -> Shell:
        shell = Shell(self.scratch / f"checkout-{files}-{mean_size}", self.env)
        if not shell.folder.exists():
            shell.folder.mkdir()
            tree.generate(shell, files, mean_size)
        return shell

    def discard(self, checkout: Shell) -> None:
        self.ocdock.forget(checkout)
        shutil.rmtree(checkout.folder)

    @cached_property
    def main(self) -> Shell:
        return self.checkout(self.scaled(13_000), 10_230)

    @cached_property
    def peers(self) -> Peers:
        return Peers(self.main, self.ocdock.image, self.scratch)

    @cached_property
    def engine(self) -> Engine:
        address = self.main.ask("docker", "context", "inspect", "--format={{.Endpoints.docker.Host}}")
        return Engine(address.removeprefix("unix://"), self.peers.built_image)

    def first_run(self, checkout: Shell, jobs: int = JOBS) -> float:
        self.ocdock.forget(checkout)
        return self.ocdock.run(checkout, jobs).seconds

    def warm_run(self, checkout: Shell, jobs: int = JOBS, **keys: str) -> tuple[float, float]:
        """The seconds of the whole run, and of finding that nothing changed."""
        run = self.ocdock.run(checkout, jobs, JOB, **keys)
        if run.bytes_sent != 0:
            raise SystemExit(f"error: nothing changed, but {run.bytes_sent} bytes were sent")
        return run.seconds, run.stage_seconds

    def edit(self) -> str:
        """Edits another file each time, and gives a command that fails unless it sees the edit."""
        number = next(self.edits)
        path = tree.path_of(number * 61 % self.scaled(13_000))
        with (self.main.folder / path).open("a") as file:
            file.write(f"\nedit {number}\n")
        return f"grep -qx 'edit {number}' {path}"

    def edited_run(self, jobs: int = JOBS, **keys: object) -> float:
        return self.ocdock.run(self.main, jobs, f"{self.edit()}; {JOB}", **keys).seconds

    def save(self, checkout: Shell, watcher: Watcher) -> float:
        """The seconds from saving a file until the job has printed it. Returns once that job has passed."""
        text = f"save {next(self.edits)}."
        started = time.perf_counter()
        (checkout.folder / WATCHED_FILE).write_text(f"{text}\n")
        seconds = watcher.wait_for(text) - started
        watcher.wait_for("PASS")
        return seconds

    def watch(self, checkout: Shell, **keys: object) -> Watcher:
        (checkout.folder / WATCHED_FILE).write_text("")
        return Watcher(checkout, self.ocdock.command(1, f"cat {WATCHED_FILE}", "--watch", "-v", **keys))


def first(bench: Bench) -> Iterator[str]:
    # On the containerd store an import also compresses, so it is no lower bound there.
    imports = [bench.peers.import_files] if bench.peers.has_classic_store else []
    ours, floor, build, compose, *imported = in_turn(
        bench.slow_repeats + 1,
        lambda: bench.first_run(bench.main),
        bench.peers.floor,
        lambda: bench.peers.build_and_run(is_first=True),
        bench.peers.compose,
        *imports,
        # Right after a build, the floor would be slow and flatter ocdock.
        alternate=False,
    )
    case = "8 jobs, first run"
    yield within(case, ours, "the floor", floor, 4)
    yield within(case, ours, BUILD, build, 0.5)
    yield within(case, ours, COMPOSE, compose)
    for times in imported:
        least = [unpacking + starting for unpacking, starting in zip(times, floor, strict=True)]
        yield within("the engine alone: `docker import` of the files, and the floor", least, BUILD, build)


def unchanged(bench: Bench) -> Iterator[str]:
    bench.ocdock.run(bench.main, 1)
    bench.peers.build_and_run()
    ours, floor, least, build, compose = in_turn(
        bench.repeats,
        lambda: bench.warm_run(bench.main)[0],
        bench.peers.floor,
        lambda: bench.peers.git_status() + bench.engine.run_jobs(),
        bench.peers.build_and_run,
        bench.peers.compose,
    )
    case = "8 jobs, nothing changed"
    yield within(case, ours, "the floor", floor, 1)
    yield within(case, ours, BUILD, build)
    yield within(case, ours, COMPOSE, compose)
    yield within("the engine alone: `git status`, then the jobs by bare requests", least, "the floor", floor)


def act(bench: Bench) -> Iterator[str]:
    bench.ocdock.run(bench.main, 1)
    ours, theirs = in_turn(bench.slow_repeats, lambda: bench.warm_run(bench.main)[0], bench.peers.act)
    yield within("8 jobs, nothing changed", ours, "act", theirs, 0.05)


def reuse(bench: Bench) -> Iterator[str]:
    def reused_run() -> float:
        started = time.time()
        run = bench.ocdock.run(bench.main, JOBS, JOB, "--reuse")
        span = [f"--since={started:.3f}", f"--until={time.time():.3f}"]
        events = bench.main.ask("docker", "events", *span, f"--filter=label=ocdock.run={run.id}")
        if run.jobs_reused != JOBS or events:
            raise SystemExit(f"error: {run.jobs_reused} of {JOBS} jobs were reused\n{events}")
        return run.seconds

    bench.ocdock.run(bench.main, JOBS, JOB, "--reuse")
    ours, floor = in_turn(bench.repeats, reused_run, bench.peers.floor)
    yield within("8 jobs, all reused, with no container", ours, "the floor", floor, 0.25)


def scan(bench: Bench) -> Iterator[str]:
    bench.ocdock.run(bench.main, 1)
    ours, git = in_turn(bench.repeats, lambda: bench.warm_run(bench.main, 1)[1], bench.peers.git_status)
    yield within("finding that nothing changed", ours, "`git status`", git, 2)


def edited(bench: Bench) -> Iterator[str]:
    bench.ocdock.run(bench.main, 1)
    ours, floor, compose = in_turn(
        bench.repeats, bench.edited_run, bench.peers.floor, lambda: bench.peers.compose(bench.edit())
    )
    # Last, because the engine is still writing a build's layer to disk when the next contender starts.
    bench.peers.build_and_run()
    build = [bench.peers.build_and_run(bench.edit()) for _ in range(bench.slow_repeats)]
    case = "8 jobs, one file edited"
    yield within(case, ours, "the floor", floor, 1.15)
    yield within(case, ours, BUILD, build)
    yield within(case, ours, COMPOSE, compose)


def setup(bench: Bench) -> Iterator[str]:
    folders = bench.scaled(300)
    each = "mkdir -p deps/$d; for f in $(seq 100); do echo $d $f >deps/$d/$f; done"
    install = {"run": f"for d in $(seq {folders}); do {each}; done", "inputs": [str(tree.path_of(1))]}

    def edited_run() -> float:
        script = f"{bench.edit()}; test -s deps/{folders}/100; echo written >> deps/{folders}/100; {JOB}"
        return bench.ocdock.run(bench.main, JOBS, script, setup=install).seconds

    edited_run()
    ours, floor = in_turn(bench.repeats, edited_run, bench.peers.floor)
    yield within(
        f"8 jobs, one file edited, on a setup of {folders * 100:,} files", ours, "the floor", floor, 1.15
    )


def watch(bench: Bench) -> Iterator[str]:
    script = f"sleep {SERVICE_SECONDS}; echo listening; exec sleep 3600"
    service = {"image": bench.ocdock.image, "checkout": False, "run": script, "ready": {"log": "listening"}}

    def floor_then_pause() -> float:
        # A person takes longer over the next edit than the service takes to start.
        time.sleep(SERVICE_SECONDS + 2)
        seconds = bench.peers.floor(1)
        time.sleep(0.5)
        return seconds

    with closing(bench.watch(bench.main, services={"slow": service})) as watcher:
        watcher.wait_for("PASS")
        save = partial(bench.save, bench.main, watcher)
        floor, ours = in_turn(bench.repeats, floor_then_pause, save, alternate=False)
        bench.ocdock.peak = watcher.peak_bytes()
    yield within("`--watch`, from a save to the job's first line", ours, "one `docker run`", floor, 1.5)


def watch_idle(bench: Bench) -> Iterator[str]:
    many, rounds = bench.scaled(130_000), bench.scaled(200)
    checkout = bench.checkout(many, 1000)

    def idle_row(watcher: Watcher, when: str) -> str:
        time.sleep(2)
        share, peak = watcher.share_of_a_core(10), watcher.peak_bytes()
        bench.ocdock.peak = peak
        target = verdict(f"under 1% and {megabytes(MEMORY_TARGET)}", share < 0.01 and peak < MEMORY_TARGET)
        return row(
            f"`--watch`, idle on {many:,} files, {when}",
            f"{share:.1%} of a core, {megabytes(peak)}",
            "",
            "",
            target,
        )

    with closing(bench.watch(checkout, network="none")) as watcher:
        watcher.wait_for("PASS")
        yield idle_row(watcher, "after one round")
        for _ in range(rounds):
            bench.save(checkout, watcher)
        yield idle_row(watcher, f"after {rounds} rounds")
    bench.discard(checkout)


def edits(bench: Bench) -> Iterator[str]:
    bench.ocdock.run(bench.main, 1)
    total = bench.scaled(200)
    times = [bench.edited_run(1, network="none") for _ in range(total // 2)]
    halfway = bench.ocdock.count_stages(bench.main)
    times += [bench.edited_run(1, network="none") for _ in range(total - total // 2)]
    at_end = bench.ocdock.count_stages(bench.main)
    tenth = total // 10
    early, late = times[:tenth], times[-tenth:]
    ratio, target = median(late) / median(early), verdict("within their range", median(late) <= max(early))
    peer = f"the first {tenth}: {figure(early)}"
    yield row(f"{total} edits, the last {tenth}", figure(late), peer, f"{ratio:.2f}×", target)
    target = verdict(f"at most {STAGES_TARGET}", at_end <= STAGES_TARGET)
    yield row(f"{total} edits, stages kept", str(at_end), f"halfway: {halfway}", "", target)


def against_a_tenth(many: int, things: str, case: str, repeats: int, seconds: Callable[[int], float]) -> str:
    """Compares the time for each of `many` things with that for each of a tenth as many."""
    few = many // 10
    ours, tenth = in_turn(repeats, lambda: seconds(many) / many, lambda: seconds(few) / few)
    return within(f"{many:,} {things}, {case}", ours, f"{few:,} {things}", tenth, 1)


def jobs(bench: Bench) -> Iterator[str]:
    def warm(total: int) -> float:
        return bench.warm_run(bench.main, total, network="none")[0]

    bench.ocdock.run(bench.main, 1)
    yield against_a_tenth(bench.scaled(500), "jobs", "per job", bench.slow_repeats, warm)


def files(bench: Bench) -> Iterator[str]:
    many = bench.scaled(130_000)
    checkouts = {total: bench.checkout(total, 1000) for total in (many, many // 10)}

    def cold(total: int) -> float:
        return bench.first_run(checkouts[total], 1)

    def warm(total: int) -> float:
        return bench.warm_run(checkouts[total], 1)[0]

    yield against_a_tenth(many, "files", "first run, per file", bench.slow_repeats, cold)
    # The last first run began by removing every stage.
    bench.ocdock.run(checkouts[many], 1)
    yield against_a_tenth(many, "files", "nothing changed, per file", bench.repeats, warm)
    for checkout in checkouts.values():
        bench.discard(checkout)


def large_file(bench: Bench) -> Iterator[str]:
    checkout, size = bench.checkout(10, 1000), bench.scaled(2_000_000_000)
    with (checkout.folder / "large").open("wb") as file:
        file.truncate(size)
    run = bench.ocdock.run(checkout, 1, f"test $(stat -c %s large) = {size}")
    bench.discard(checkout)
    yield row(f"a file of {megabytes(size)}, first run", f"{run.seconds:.1f} s (n=1)", "", "", "")


def output(bench: Bench) -> Iterator[str]:
    size = bench.scaled(1_000_000_000)
    # One line in a hundred holds the job's secret, if it has one.
    lines = "for n in $(seq 99); do echo test $n of the suite passed, and printed this line about it; done"
    script = f'yes "$({lines}; echo token ${{TOKEN:-0123456789abcdef0123456789abcdef}})" | head -c {size}'
    ours, docker = in_turn(
        bench.slow_repeats,
        lambda: bench.ocdock.run(bench.main, 1, script, random=["TOKEN"], checkout=False).seconds,
        lambda: bench.peers.output(script),
    )
    yield within(f"{megabytes(size)} of output, masked", ours, "`docker run` to a file", docker, 1.5)


def memory_row(peaks: Mapping[str, int]) -> str:
    each = ", ".join(f"{case} {megabytes(peak)}" for case, peak in peaks.items())
    most = max(peaks.values())
    target = verdict(f"under {megabytes(MEMORY_TARGET)}", most < MEMORY_TARGET)
    return row("peak memory", megabytes(most), f"by case: {each}", "", target)


def by_name(*cases: Callable[[Bench], Iterator[str]]) -> dict[str, Callable[[Bench], Iterator[str]]]:
    return {case.__name__.replace("_", "-"): case for case in cases}


#: `loop` is what a person waits for all day, and `scale` is what could grow.
SETS = {
    "loop": by_name(first, unchanged, reuse, edited, setup, watch),
    "scale": by_name(scan, act, jobs, edits, files, large_file, output, watch_idle),
}
