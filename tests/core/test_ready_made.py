import subprocess
import sys

import pytest

from evalweb.core import ready_made


@pytest.mark.slow
def test_a_new_store_is_what_the_migrations_make(migrated_home):
    printed = subprocess.run(
        [sys.executable, "-m", ready_made.__name__], capture_output=True, text=True, check=True
    )

    assert sorted(printed.stdout.splitlines()) == sorted(ready_made.SCRIPT.read_text().splitlines()), (
        "Run `make schema`."
    )
    assert ready_made.script_of(migrated_home / "evalweb.sqlite3") == ready_made.SCRIPT.read_text()
