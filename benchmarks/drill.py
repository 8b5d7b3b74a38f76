"""The fault drill: `python -m benchmarks.drill [team|embedded] [--short]`. See docs/failures.md."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from benchmarks.faults import checks, embedded, team
from benchmarks.faults.nodes import Stuck
from tests.support.services import NotInstalled

_MOST_SHOWN = 10


def main() -> int:
    parser = argparse.ArgumentParser(description="Runs trials while it breaks things, and checks the record.")
    parser.add_argument("mode", nargs="?", choices=["team", "embedded"], default="team")
    parser.add_argument("--short", action="store_true", help="each fault once, on a few trials")
    parser.add_argument("--trials", type=int, help="default: 1,000 for a team, 200 embedded")
    parser.add_argument("--seed", type=int, default=1, help="of the faults' order, victims and moments")
    parser.add_argument("--unshared", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.mode == "embedded" and not given.unshared:
        unshare = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
        os.execvp("unshare", [*unshare, sys.executable, *sys.orig_argv[1:], "--unshared"])

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="drill-")).resolve()
    drill = team.drill if given.mode == "team" else embedded.drill
    try:
        passed = report(drill(folder, seed=given.seed, trials=given.trials, short=given.short))
    except NotInstalled as error:
        print(f"The drill needs {error}.")
        passed = False
    except Stuck as error:
        print(error)
        for log in sorted(folder.glob("*/stderr")):
            print(f"\n-- The end of {log.parent.name}'s log\n{log.read_text(errors='replace')[-1500:]}")
        passed = False
    if passed:
        shutil.rmtree(folder)
    else:
        print(f"FAILED with --seed {given.seed}. The logs are in {folder}")
    return int(not passed)


def report(evidence: checks.Evidence) -> bool:
    lost = sum(attempt.code == checks.LOST for attempt in evidence.attempts)
    print(
        f"{len(evidence.outcomes):,} trials, {len(evidence.hits)} faults, {len(evidence.starts):,} agents, "
        f"{len(evidence.attempts):,} attempts of which {lost} lost, {len(evidence.seqs_seen)} traces watched"
    )
    found = checks.problems(evidence)
    for claim, problems in found.items():
        print(f"{f'WRONG ({len(problems)})' if problems else 'ok'}  {claim}")
        for problem in problems[:_MOST_SHOWN]:
            print(f"    {problem}")
    return not any(found.values())


if __name__ == "__main__":
    sys.exit(main())
