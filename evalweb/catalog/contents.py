"""A stored task version's files, ready to run."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from django.conf import settings
from django.db.models import OuterRef, Subquery

from evalweb.blobs import store
from evalweb.catalog.models import Solution, TaskVersion
from evalweb.catalog.saved_patches import applicable
from evalweb.catalog.task_files import JUDGE_RULES_FILE, REFERENCE_FILE, SCRIPT_FILE
from runners.bridge.script import Script, parse_script
from runners.judges.rules import Rule, parse_rules
from runners.textfiles import decode
from runners.workspace import templates, trees

_NEAR_MISSES = "near-misses/"


def start_template(version: TaskVersion) -> templates.Template:
    """With a `workdir`, it lacks the image's files until the task has been prepared once on this machine."""
    folder = Path(settings.EVALWEB_HOME, "cache", "trees", version.start_tree)
    if version.spec.workdir and (note := note_of_image_tree(version)).exists():
        taken = note.with_name(note.read_text())
        folder = taken if taken.exists() else folder
    return templates.template(folder, partial(store.open_blob, version.start_tree))


def note_of_image_tree(version: TaskVersion) -> Path:
    """A file that names the template beside it which was last taken from the task's image."""
    return Path(settings.EVALWEB_HOME, "cache", "image-trees", f"of-{version.problem_digest}")


def reference_patch(version: TaskVersion) -> bytes | None:
    saved = solution_file(version, REFERENCE_FILE)
    return None if saved is None else applicable(saved, start_template(version).tree)


def solution_tree(version: TaskVersion) -> str:
    return version.solutions.values_list("tree", flat=True).last() or ""


def current_solution_tree() -> Subquery:
    """For annotating tasks with what `solution_tree` gives for their current versions."""
    return Subquery(Solution.objects.filter(version=OuterRef("current")).order_by("-pk").values("tree")[:1])


def solution_patches(version: TaskVersion, tree: str) -> tuple[bytes | None, dict[str, bytes]]:
    """The reference, and the near misses by name."""
    patches = {
        path: applicable(saved, start_template(version).tree)
        for path, saved in (files_of(tree) if tree else ())
        if path == REFERENCE_FILE
        or (path.startswith(_NEAR_MISSES) and path.lower().endswith((".patch", ".diff")))
    }
    reference = patches.pop(REFERENCE_FILE, None)
    return reference, {path.removeprefix(_NEAR_MISSES): patch for path, patch in patches.items()}


def files_of(tree: str) -> Iterator[tuple[str, bytes]]:
    """Without links."""
    with store.open_blob(tree) as archive:
        yield from ((entry.name, content) for entry, content in trees.entries(archive) if entry.isfile())


def script(version: TaskVersion) -> Script | None:
    content = solution_file(version, SCRIPT_FILE)
    return None if content is None else parse_script(decode(content, source=SCRIPT_FILE), source=SCRIPT_FILE)


def judge_rules(version: TaskVersion) -> list[Rule]:
    """The mock judge's script for this task."""
    content = solution_file(version, JUDGE_RULES_FILE)
    return parse_rules(decode(content, source=JUDGE_RULES_FILE), source=JUDGE_RULES_FILE) if content else []


def solution_file(version: TaskVersion, name: str) -> bytes | None:
    if tree := solution_tree(version):
        with store.open_blob(tree) as archive:
            return trees.read_file(archive, name)
    return None
