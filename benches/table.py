"""The rows of the Markdown table."""

from collections.abc import Sequence
from statistics import median

HEADER = "| case | ocdock | compared with | ratio | target |\n|---|---|---|---|---|"


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def figure(seconds: Sequence[float]) -> str:
    """The median, then the range and the number of runs."""
    middle = median(seconds)
    unit, factor = ("s", 1) if middle >= 1 else ("ms", 1e3) if middle >= 1e-3 else ("µs", 1e6)
    low, mid, high = (f"{float(f'{it * factor:.3g}'):g}" for it in (min(seconds), middle, max(seconds)))
    return f"{mid} {unit} ({low} to {high}, n={len(seconds)})" if len(seconds) > 1 else f"{mid} {unit} (n=1)"


def verdict(target: str, is_met: bool) -> str:
    return f"{target}: {'met' if is_met else '**missed**'}"


def within(
    case: str, ours: Sequence[float], peer: str, theirs: Sequence[float], most: float | None = None
) -> str:
    ratio = median(ours) / median(theirs)
    target = verdict(f"at most {most:g}×", ratio <= most) if most else ""
    return row(case, figure(ours), f"{peer}: {figure(theirs)}", f"{ratio:.2f}×", target)


def megabytes(count: int) -> str:
    return f"{count / 1e6:,.0f} MB"
