"""A scratch data folder, whose database a process of its own brings up to date: Django knows only one."""

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from django.conf import settings

from evalweb.core.occupancy import file_lock
from evalweb.core.startup import bring_up_to_date, set_up_django
from evalweb.jobs.processes import BEFORE_RESTORE
from runners.failures import InputError


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """In the data folder, which is private, and from where a rename is enough."""
    home = Path(settings.EVALWEB_HOME)
    with ExitStack() as cleanup:
        with file_lock("staging.lock"):
            for earlier in home.glob("staging-*"):
                # One that can be locked was left by a process that was killed.
                with suppress(OSError), _claimed(earlier):
                    shutil.rmtree(earlier)
            folder = Path(tempfile.mkdtemp(prefix="staging-", dir=home))
            cleanup.enter_context(_claimed(folder))
            cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def prepare(folder: Path) -> None:
    """Afterwards its SQLite file has today's tables, and no work in it belongs to a process."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("EVALWEB_")}
    done = subprocess.run(
        [sys.executable, "-m", __name__],
        cwd=Path(__file__).parents[2],
        env=env | {"EVALWEB_HOME": str(folder)},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise InputError(f"The backup's database cannot be prepared: {done.stderr.strip()[-1000:]}")


def _orphan_open_work() -> None:
    """Its processes may still be at work, on the store that was backed up. A sweep records the loss."""
    from django.db.models import Q

    from evalweb.experiments.models import Attempt, Experiment
    from evalweb.jobs.models import Batch, Job, Worker

    unfinished = Q(pk__in=Job.objects.exclude(state=Job.State.DONE).values("batch"))
    active = Q(pk__in=Experiment.objects.filter(status__in=Experiment.ACTIVE).values("batch"))
    Batch.objects.filter(unfinished | active).update(owner=BEFORE_RESTORE, lease_until=0)
    Job.objects.filter(state=Job.State.RUNNING).update(worker=BEFORE_RESTORE, lease_until=0)
    Attempt.objects.filter(finished_at=None).update(folder="")
    Worker.objects.all().delete()


def _main() -> None:
    from django.db import DatabaseError, connection

    try:
        set_up_django()
        bring_up_to_date(keep_copy=False)
        _orphan_open_work()
        # The last connection to close folds the log into the file.
        connection.close()
    except (InputError, DatabaseError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _main()
