"""Real `evalweb` processes, each with folders of its own, and a look into their database."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

# Far more than anything takes, so that only a hang reaches it.
PATIENCE_S = 300


class Stuck(Exception):
    """Something that had to happen did not."""


def until(what: str, condition: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise Stuck(f"Waited {PATIENCE_S} s in vain until {what}.")
        time.sleep(0.1)
    return value


class Node:
    def __init__(self, folder: Path, arguments: list[str], variables: Mapping[str, str], tmp: Path) -> None:
        self.name, self.folder, self.tmp = folder.name, folder, tmp
        self.lease_s = float(variables["EVALWEB_LEASE_S"])
        self.killed = self.may_fail = False
        # From a pause until it has noticed, and ended the agents whose trials were taken back.
        self.suspect = False
        for each in (folder, tmp):
            each.mkdir(parents=True)
        own = {"HOME": str(folder), "TMPDIR": str(tmp), "EVALWEB_HOME": str(folder / "home")}
        with (folder / "stdout").open("w") as stdout, (folder / "stderr").open("w") as stderr:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "evalweb", *arguments],
                cwd=folder,
                env={name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
                | own
                | dict(variables),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )

    @property
    def log(self) -> str:
        return (self.folder / "stderr").read_text(errors="replace")

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def link(self) -> tuple[str, str] | None:
        """Of a web process that is ready: its address and its token."""
        printed = (self.folder / "stdout").read_text()
        if not printed.rstrip().endswith("}"):
            return None
        address, _, token = json.loads(printed).get("url", "").partition("/?token=")
        return (address, token) if token else None

    def is_ready(self) -> bool:
        return bool(self.link()) or "The worker is ready" in self.log

    def kill(self) -> None:
        self.killed = True
        self.process.kill()
        self.process.wait()

    def pause(self) -> None:
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def wake(self) -> None:
        self.process.send_signal(signal.SIGCONT)


class Database:
    """Plain SQL, so that no code of the product stands between the drill and what is stored."""

    def __init__(self, place: str | Path) -> None:
        self._place = place
        self._server: Any = None

    def rows(self, query: str) -> list[Any]:
        if isinstance(self._place, Path):
            with closing(sqlite3.connect(f"file:{self._place}?mode=rw", PATIENCE_S, uri=True)) as connection:
                return connection.execute(query).fetchall()
        import psycopg

        # The connection is gone after a restart.
        with suppress(psycopg.OperationalError):
            if self._server:
                return self._server.execute(query).fetchall()
        self._server = psycopg.connect(self._place, autocommit=True)
        return self._server.execute(query).fetchall()

    def value(self, query: str) -> Any:
        return next((row[0] for row in self.rows(query)), None)

    def is_locked(self) -> bool:
        """SQLite has one lock for all writers, and nothing takes it from a frozen process."""
        if not isinstance(self._place, Path):
            return False
        try:
            with closing(sqlite3.connect(self._place, 1)) as connection:
                connection.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError:
            return True
        return False
