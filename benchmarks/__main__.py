"""Measures evalweb beside its peers and prints one table. Exits 1 if a target is missed."""

import argparse
import os
import platform
import sys
import tempfile
import time
import traceback
from importlib import import_module
from pathlib import Path

from benchmarks import installing, network
from benchmarks.bench import Bench
from benchmarks.results import Result, table
from benchmarks.rows import ROWS


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of: {', '.join(ROWS)}")
    parser.add_argument("--quick", action="store_true", help="small sizes, one round, and no verdicts")
    parser.add_argument("--installed", action="store_true", help="use the environments as they are")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no row {', '.join(sorted(unknown))}; there are: {', '.join(ROWS)}")
    if not options.installed:
        installing.install_all()
    offline = network.leave([sys.executable, "-m", "benchmarks", *sys.argv[1:], "--installed"])

    load = os.getloadavg()[0]
    results = [result for row in options.rows or ROWS for result in _measure(row, quick=options.quick)]
    print(table(results, judged=not options.quick))
    print(
        f"\n{installing.versions()}. {platform.system()}, {os.cpu_count()} cores, "
        f"load {load:.1f} at the start, {'loopback only' if offline else 'NOT cut off from the network'}."
    )
    missed = not options.quick and any(result.holds is False for result in results)
    return int(missed or any(result.broke for result in results))


def _measure(row: str, *, quick: bool) -> list[Result]:
    print(f"Measuring {row} ...", end=" ", file=sys.stderr, flush=True)
    started, results = time.monotonic(), []
    with tempfile.TemporaryDirectory(prefix="evalweb-bench-") as scratch:
        try:
            for result in import_module(f"benchmarks.rows.{row}").measure(Bench(Path(scratch), quick)):
                results.append(result)
        except Exception:  # The other rows' minutes are not lost with it.
            traceback.print_exc()
            results.append(Result(row, "could not be measured", holds=False, broke=True))
    print(f"{time.monotonic() - started:.0f} s", file=sys.stderr)
    return results


if __name__ == "__main__":
    sys.exit(main())
