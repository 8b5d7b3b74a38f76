"""Takes an attempt's snapshots, ties each to its steps, and stores it."""

import io
import logging
import stat
import threading
import time
import traceback
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from evalweb.blobs import store
from evalweb.core import outages, statements
from evalweb.core.storable import storable
from evalweb.experiments.models import Attempt, Snapshot
from evalweb.experiments.restoring import restore_files
from evalweb.jobs.queue import Claim
from evalweb.traces.writer import TraceWriter
from runners import limits
from runners.bridge.exchange import Call
from runners.events import Event, ToolCall, ToolResult
from runners.redaction import Redactor
from runners.turns import TurnRunner
from runners.workspace import snapshots
from runners.workspace.attribution import Attribution
from runners.workspace.shadow import Shadow
from runners.workspace.trees import TreeWriter

logger = logging.getLogger(__name__)

_MOST_FLAWS = 3
_STORED = statements.Select(
    lambda attempt_id, number: Snapshot.objects.filter(attempt=attempt_id, number=number)
)


@contextmanager
def snapshotted(
    runner: TurnRunner, attempt: Attempt, shadow: Shadow, writer: TraceWriter, redact: Redactor, claim: Claim
) -> Iterator[TurnRunner]:
    """The runner, with a snapshot after each step that changes the workspace.

    A rerun's files are restored here, between the snapshot of the start and the agent's first step.
    """
    experiment = attempt.trial.experiment
    if experiment.actions_only:
        restore_files(experiment, runner.box.workspace, writer.emit)
        yield runner
        return
    snapshotter = Snapshotter(attempt, shadow, writer, redact, claim, bridged=runner.route.bridged)
    if restore_files(experiment, runner.box.workspace, writer.emit):
        snapshotter.catch_up()

    def checkpoint() -> None:
        runner.checkpoint()
        snapshotter.checkpoint()

    try:
        yield replace(runner, emit=snapshotter.emit, checkpoint=checkpoint, watcher=snapshotter)
    finally:
        snapshotter.catch_up()


class Snapshotter:
    """The bridge calls `before_call` and `after_call` on its threads. Only the attempt's own stores rows."""

    def __init__(
        self,
        attempt: Attempt,
        shadow: Shadow,
        writer: TraceWriter,
        redact: Redactor,
        claim: Claim,
        *,
        bridged: bool,
    ) -> None:
        self._attempt, self._writer, self._redact, self._claim = attempt, writer, redact, claim
        self._bridged = bridged
        self._snapshots = snapshots.Snapshots(shadow, redact)
        self._attribution = Attribution()
        # Two locks, because the bridge's one thread must never wait for a scan.
        self._looking, self._noting = threading.Lock(), threading.Lock()
        self._untied: deque[tuple[int, Snapshot]] = deque()
        # By a snapshot's number, the content of each of its blobs, until that is stored.
        self._blobs: dict[int, dict[str, bytes]] = {}
        self._count = self._bytes = self._step = 0
        self._retry_at = 0.0
        self._due = self._stopped = False
        start = self._row(self._snapshots.start())
        start.step, start.exact, start.left_out = 0, True, storable(redact(shadow.left_out))
        outages.patiently(lambda: self._store(start))

    def emit(self, event: Event) -> None:
        self._writer.emit(event)
        if isinstance(event, ToolCall | ToolResult) and not self._stopped:
            with self._noting:
                if isinstance(event, ToolCall):
                    self._attribution.shown(event, self._writer.step_of(event.call_id))
                elif self._attribution.ended(event.call_id) and not self._bridged:
                    self._due = True

    def before_call(self, request: str) -> None:
        self._look(request, exact=True)

    def after_call(self, calls: Sequence[Call]) -> None:
        with self._noting:
            for call in calls:
                self._attribution.asked(call.id, call.name, call.parsed_arguments())

    def checkpoint(self) -> None:
        if self._due:
            self._due = False
            self._look(exact=False)
        # In an outage the snapshots wait here, and the agent works on.
        if time.monotonic() >= self._retry_at and not outages.if_possible(
            lambda: self._save(wait_for_output=True)
        ):
            self._retry_at = time.monotonic() + outages.RETRY_EVERY_S

    def catch_up(self) -> None:
        """For when the agent is not running."""
        if self._claim.spoiled():
            return
        self._look(exact=True)
        outages.patiently(lambda: self._save(wait_for_output=False))

    def _look(self, request: str = "", *, exact: bool) -> None:
        with self._looking:
            if self._stopped:
                return
            with self._noting:
                look = self._attribution.look(request)
                self._attribution.forget_before(self._untied[0][0] if self._untied else look)
            if row := self._take():
                row.step, row.exact = self._writer.step_count, exact
                self._untied.append((look, row))

    def _take(self) -> Snapshot | None:
        try:
            if not (taken := self._snapshots.take()):
                return None
            if self._count > limits.SNAPSHOTS:
                return self._stop(f"an attempt keeps at most {limits.SNAPSHOTS}")
            if self._bytes + _size(taken) > limits.ALL_SNAPSHOTS_BYTES:
                return self._stop(
                    f"an attempt keeps at most {limits.ALL_SNAPSHOTS_BYTES // 10**6} MB of them"
                )
            return self._row(taken)
        except snapshots.TooLarge:
            return self._stop(f"the changes grew past {limits.SNAPSHOT_BYTES // 10**6} MB")
        except Exception as error:  # The attempt is worth more than its snapshots.
            if not self._claim.spoiled():
                logger.warning("A snapshot failed\n%s", self._redact(traceback.format_exc()))
            return self._stop(f"the workspace could not be read ({type(error).__name__})")

    def _stop(self, why: str) -> Snapshot:
        self._stopped = True
        return Snapshot(attempt=self._attempt, number=self._count, flaw=f"Snapshots end here: {why}.")

    def _row(self, taken: snapshots.Snapshot) -> Snapshot:
        files = {storable(self._redact(path)): file for path, file in sorted(taken.files.items())}
        archive = io.BytesIO()
        with TreeWriter(archive) as tree:
            for path, file in files.items():
                tree.add(path, stat.S_IFREG, size=len(file.content), content=io.BytesIO(file.content))
        flaws = "; ".join(taken.flaws[:_MOST_FLAWS])
        row = Snapshot(
            attempt=self._attempt,
            number=self._count,
            files={path: [file.kind, file.size] for path, file in files.items()},
            file_count=len(files),
            flaw=storable(f"This snapshot cannot be rebuilt: {flaws}.") if flaws else "",
        )
        blobs = {"patch": taken.patch, "step_diff": taken.step_diff, "contents": archive.getvalue()}
        self._blobs[row.number] = blobs
        self._count, self._bytes = self._count + 1, self._bytes + _size(taken)
        return row

    def _save(self, *, wait_for_output: bool) -> None:
        while self._untied:
            look, row = self._untied[0]
            with self._noting:
                if wait_for_output and self._attribution.awaits_output(look):
                    return
                row.covers = self._attribution.steps(look)
            row.step = self._step = max(self._step, *row.covers or [row.step])
            self._writer.flush()
            self._store(row)
            with self._noting:
                self._untied.popleft()

    def _store(self, row: Snapshot) -> None:
        for column, content in self._blobs.get(row.number, {}).items():
            setattr(row, column, getattr(row, column) or store.put(content))
        self._blobs.pop(row.number, None)
        with self._claim.guarded():
            # It is there already if only the answer to an earlier commit was lost.
            if not _STORED.count(self._attempt.pk, row.number):
                statements.create(row)


def _size(taken: snapshots.Snapshot) -> int:
    return len(taken.patch) + len(taken.step_diff) + sum(len(file.content) for file in taken.files.values())
