"""An attempt's workspace as it was after any step, read from blobs alone."""

import os
import stat
from dataclasses import dataclass
from functools import cached_property

from evalweb.blobs import store
from evalweb.catalog import contents
from evalweb.core.ids import NotFound
from evalweb.core.storable import storable
from evalweb.experiments.models import Attempt, Snapshot
from runners import limits
from runners.failures import InputError
from runners.workspace import live_files, trees
from runners.workspace.snapshots import File, Kind


def why_no_snapshots(attempt: Attempt) -> str:
    if attempt.trial.experiment.actions_only:
        return "This suite keeps actions only, so no file was stored."
    if not attempt.trial.version_id:
        return "This trial was run by another tool, which kept no snapshots."
    if not attempt.outcome:
        return "The first snapshot is taken when the agent starts."
    return "The attempt ended before its agent started."


def why_pruned(attempt: Attempt) -> str:
    if not (when := attempt.trace.pruned_at):
        return ""
    return f"Its snapshots were pruned on {when:%Y-%m-%d}. Its patch and its verdicts are kept."


def why_not_rebuilt(attempt: Attempt) -> str:
    """Empty if its snapshots can be laid on a fresh copy."""
    if attempt.trace.purged_at:
        return "Its trace was purged, so it has no steps."
    if pruned := why_pruned(attempt):
        return pruned
    if not attempt.snapshots.exists():
        return why_no_snapshots(attempt)
    if attempt.trial.version and attempt.trial.version.spec.verify_in == "same":
        return "This task is verified in the agent's own sandbox, which files alone cannot rebuild."
    return ""


def flaw_of(snapshot: Snapshot) -> str:
    missing = "This snapshot is missing from the data folder."
    return snapshot.flaw or ("" if store.exists(snapshot.patch) else missing)


@dataclass
class Moment:
    """After `step`. Step 0 is the tree after setup."""

    attempt: Attempt
    step: int

    def __post_init__(self) -> None:
        if pruned := why_pruned(self.attempt):
            raise NotFound(pruned)
        if not 0 <= self.step <= self.attempt.trace.step_count:
            raise NotFound(f"There is no step {self.step}: the last is {self.attempt.trace.step_count}.")
        self._all = list(self.attempt.snapshots.defer("files"))
        if not self._all:
            raise NotFound(why_no_snapshots(self.attempt))

    @property
    def snapshot(self) -> Snapshot:
        return [each for each in self._all if each.step <= self.step][-1]

    @property
    def own(self) -> list[Snapshot]:
        """Those that this step ended in. A long command can have several."""
        return [each for each in self._all[1:] if each.step == self.step and each.patch]

    @property
    def shared_with(self) -> Snapshot | None:
        """The later snapshot that holds this step's work along with that of others."""
        return next((each for each in self._all if each.step > self.step in each.covers), None)

    def patch(self) -> str:
        """The blob of the diff from the start."""
        if not (self.snapshot.patch and store.exists(self.snapshot.patch)):
            raise InputError(flaw_of(self.snapshot))
        return self.snapshot.patch

    def paths(self) -> list[str]:
        self.patch()
        deleted = {path for path, (_, kind, _) in self._changed.items() if kind == Kind.DELETED}
        return sorted((self._at_start.keys() | self._changed.keys()) - deleted)

    def file(self, path: str) -> File:
        if path not in self.paths():
            raise NotFound(f"There is no file {path} after step {self.step}.")
        if path not in self._changed:
            return self._start_file(path)
        digest, kind, size = self._changed[path]
        if not store.exists(digest):
            raise NotFound("This snapshot is missing from the data folder.")
        with store.open_blob(digest) as archive:
            return File(Kind(kind), size, trees.read_file(archive, path) or b"")

    @cached_property
    def _changed(self) -> dict[str, tuple[str, str, int]]:
        rows = self.attempt.snapshots.filter(step__lte=self.step).values_list("contents", "files")
        return {path: (digest, kind, size) for digest, files in rows for path, (kind, size) in files.items()}

    @cached_property
    def _at_start(self) -> dict[str, str]:
        """Each name as it is shown, and as it is on disk."""
        assert self.attempt.trial.version
        harness = tuple(f"{path}/" for path in self._all[0].left_out)
        files = contents.start_template(self.attempt.trial.version).files()
        return {storable(path): path for path in files if not f"{storable(path)}/".startswith(harness)}

    def _start_file(self, path: str) -> File:
        assert self.attempt.trial.version
        tree, path = contents.start_template(self.attempt.trial.version).tree, self._at_start[path]
        if (size := os.lstat(tree / path).st_size) > limits.SNAPSHOT_FILE_BYTES:
            return File(Kind.HUGE, size)
        mode, content = live_files.read(tree, path, size)
        if b"\0" in content:
            return File(Kind.BINARY, size)
        return File(Kind.LINK if stat.S_ISLNK(mode) else Kind.TEXT, size, content)
