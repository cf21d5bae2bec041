"""What is measured. Each case yields rows of the table."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path
from statistics import median

import tree
from peers import JOB, JOBS, Peers
from runner import Ocdock
from table import ahead, figure, megabytes, row, verdict, within
from timing import Shell, in_turn

MEMORY_TARGET = 100_000_000
#: The bases and deltas that docs/staging.md says are kept.
STAGES_TARGET = 4 + 6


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
    def compose(self) -> list[float]:
        return [self.peers.compose() for _ in range(self.slow_repeats)]

    def first_run(self, checkout: Shell, jobs: int = JOBS) -> float:
        self.ocdock.forget(checkout)
        return self.ocdock.run(checkout, jobs).seconds

    def warm_run(self, checkout: Shell, jobs: int = JOBS, **keys: str) -> tuple[float, float]:
        """The seconds of the whole run, and of finding that nothing changed."""
        run = self.ocdock.run(checkout, jobs, JOB, **keys)
        if run.bytes_sent != 0:
            raise SystemExit(f"error: nothing changed, but {run.bytes_sent} bytes were sent")
        return run.seconds, run.stage_seconds

    def edited_run(self, jobs: int = JOBS, **keys: str) -> float:
        """Edits another file each time. The jobs fail unless they see the edit."""
        number = next(self.edits)
        path = tree.path_of(number * 61 % self.scaled(13_000))
        with (self.main.folder / path).open("a") as file:
            file.write(f"\nedit {number}\n")
        return self.ocdock.run(self.main, jobs, f"grep -qx 'edit {number}' {path}; {JOB}", **keys).seconds


def first(bench: Bench) -> Iterator[str]:
    ours = [bench.first_run(bench.main) for _ in range(bench.slow_repeats + 1)]
    yield ahead("8 jobs, first run", ours, "Compose", bench.compose, 1.5)


def unchanged(bench: Bench) -> Iterator[str]:
    bench.ocdock.run(bench.main, 1)
    ours, floor = in_turn(bench.repeats, lambda: bench.warm_run(bench.main)[0], bench.peers.floor)
    yield within("8 jobs, nothing changed", ours, "the floor", floor, 1)


def peers(bench: Bench) -> Iterator[str]:
    bench.ocdock.run(bench.main, 1)
    case = "8 jobs, nothing changed"
    ours = [bench.warm_run(bench.main)[0] for _ in range(bench.slow_repeats + 2)]
    yield ahead(case, ours, "Compose", bench.compose, None)
    series, act = in_turn(bench.slow_repeats, bench.peers.copy_in_series, bench.peers.act)
    yield ahead(case, ours, "tar copies in series", series, None)
    yield ahead(case, ours, "act", act, 20)


def scan(bench: Bench) -> Iterator[str]:
    bench.ocdock.run(bench.main, 1)
    ours, git = in_turn(bench.repeats, lambda: bench.warm_run(bench.main, 1)[1], bench.peers.git_status)
    yield within("finding that nothing changed", ours, "`git status`", git, 2)


def edited(bench: Bench) -> Iterator[str]:
    bench.ocdock.run(bench.main, 1)
    ours, floor = in_turn(bench.repeats, bench.edited_run, bench.peers.floor)
    yield within("8 jobs, one file edited", ours, "the floor", floor, 1.35)


def edits(bench: Bench) -> Iterator[str]:
    bench.ocdock.run(bench.main, 1)
    total = bench.scaled(200)
    times = [bench.edited_run(1, network="none") for _ in range(total // 2)]
    halfway = bench.ocdock.stage_sizes(bench.main)
    times += [bench.edited_run(1, network="none") for _ in range(total - total // 2)]
    at_end = bench.ocdock.stage_sizes(bench.main)
    tenth = total // 10
    early, late = times[:tenth], times[-tenth:]
    ratio, target = median(late) / median(early), verdict("within their range", median(late) <= max(early))
    peer = f"the first {tenth}: {figure(early)}"
    yield row(f"{total} edits, the last {tenth}", figure(late), peer, f"{ratio:.2f}×", target)
    end, half = (f"{len(sizes)} stages, {megabytes(sum(sizes))}" for sizes in (at_end, halfway))
    ratio, target = (
        sum(at_end) / sum(halfway),
        verdict(f"at most {STAGES_TARGET} stages", len(at_end) <= STAGES_TARGET),
    )
    yield row(f"{total} edits, disk use", end, f"halfway: {half}", f"{ratio:.2f}×", target)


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


#: Those that need the tree as it was generated come first.
CASES: dict[str, Callable[[Bench], Iterator[str]]] = {
    case.__name__.replace("_", "-"): case
    for case in (first, unchanged, scan, peers, jobs, edited, edits, files, large_file, output)
}
