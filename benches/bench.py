"""Times ocdock and its peers on generated checkouts, and prints a Markdown table. See docs/speed.md."""

import argparse
import os
import platform
import sys
import tempfile
import time
from pathlib import Path

import cases
import cluster
import table
from cases import Bench, memory_row
from peers import Peers
from runner import Ocdock
from timing import Shell

SETS = cases.SETS | {"cluster": cluster.CASES}
CASES = {name: case for members in SETS.values() for name, case in members.items()}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    sets = "; ".join(f"{name} ({', '.join(members)})" for name, members in SETS.items())
    parser.add_argument("cases", nargs="*", default=["loop"], help=f"cases or sets, by default loop: {sets}")
    parser.add_argument("--binary", type=Path, default=Path("target/release/ocdock"))
    parser.add_argument("--image", default=os.environ.get("OCDOCK_BASE_IMAGE") or "node:24-bookworm")
    parser.add_argument("--repeats", type=int, default=5, help="of what takes a second or two")
    parser.add_argument("--slow-repeats", type=int, default=1, help="of what takes much longer")
    parser.add_argument("--scale", type=float, default=1, help="multiplies sizes and counts, for a quick try")
    arguments = parser.parse_args()
    arguments.cases = [case for name in arguments.cases for case in SETS.get(name, [name])]
    if unknown := [name for name in arguments.cases if name not in CASES]:
        parser.error(f"no case {unknown[0]!r}; there are {', '.join([*SETS, *CASES])}")
    if min(arguments.repeats, arguments.slow_repeats, arguments.scale) <= 0:
        parser.error("repeats and scale must be above 0")
    if not arguments.binary.is_file():
        parser.error(f"there is no {arguments.binary}; run `make bench`, which builds it")
    return arguments


def describe_machine(shell: Shell, binary: Path) -> str:
    facts = "Docker {{.ServerVersion}} ({{.Driver}}), {{.NCPU}} cores, {{.MemTotal}}"
    engine, memory = shell.ask("docker", "info", f"--format={facts}").rsplit(" ", 1)
    return (
        f"{shell.ask(binary, '--version')}, {platform.system()} {platform.machine()}, {engine} "
        f"{int(memory) / 2**30:.0f} GiB, load {os.getloadavg()[0]:.1f} at the start"
    )


def main() -> None:
    arguments = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="ocdock-bench-") as folder:
        scratch = Path(folder).resolve()
        (scratch / "home").mkdir()
        env = {name: os.environ[name] for name in ("PATH", "DOCKER_HOST") if name in os.environ}
        env |= {"HOME": str(scratch / "home"), "ACT_DISABLE_VERSION_CHECK": "1"}
        shell = Shell(scratch, env)
        ocdock = Ocdock(arguments.binary.resolve(), arguments.image, scratch / "pack")
        bench = Bench(ocdock, scratch, env, arguments.scale, arguments.repeats, arguments.slow_repeats)

        shell.time(["docker", "run", "--rm", ocdock.image, "true"])
        print(f"{describe_machine(shell, ocdock.binary)}, scale {arguments.scale:g}\n\n{table.HEADER}")
        peaks, took = {}, {}
        try:
            for name, case in CASES.items():
                if name in arguments.cases:
                    ocdock.peak, started = 0, time.monotonic()
                    for row in case(bench):
                        print(row, flush=True)
                    peaks[name], took[name] = ocdock.peak, time.monotonic() - started
            print(memory_row(peaks))
        finally:
            ocdock.forget(shell)
            Peers(shell, ocdock.image, scratch).remove_images()
        print("\nTook:", ", ".join(f"{name} {it:.0f} s" for name, it in took.items()), file=sys.stderr)


if __name__ == "__main__":
    main()
