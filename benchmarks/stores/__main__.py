"""For the data folder in EVALWEB_HOME: with TASKS RUNS LENGTH..., grows it; without, prints its addresses."""

import json
import sys

from evalweb.core.startup import start

if __name__ == "__main__":
    start()
    from benchmarks.stores import addresses, growing

    if sys.argv[1:]:
        tasks, runs, *lengths = map(int, sys.argv[1:])
        growing.grow(tasks, runs, lengths)
    else:
        print(json.dumps(addresses.document()))
