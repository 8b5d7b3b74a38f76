"""Reads one task's folder. It stores its trees as blobs, but changes no row."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from evalweb.blobs import store
from evalweb.catalog import harbor, provenance
from evalweb.catalog.specs import SuiteSpec, TaskSpec
from evalweb.catalog.start_trees import store_archive, store_folders, store_source
from evalweb.core.storable import storable
from runners.bridge.script import parse_script
from runners.complaints import validated
from runners.failures import InputError
from runners.judges.rules import parse_rules
from runners.textfiles import parse_json, place, read_text, shown, typed_path
from runners.workspace.git import ask, checkout_around

SCRIPT_FILE, REFERENCE_FILE = "script.toml", "reference.patch"
JUDGE_RULES_FILE = "judge.json"
START_ARCHIVE = "start-tree.tar"
NOT_IN_BUILDS = ("tests", "solution", "task.json", "instruction.md", START_ARCHIVE)


class OwnFiles(TypedDict):
    """What it takes to write a patch for a task's folder on a machine that does not have it."""

    path: str
    """The folder, from its repository's root."""
    # Blobs: task.json and instruction.md as saved, and the trees of the task's and the suite's tests.
    settings: str
    instruction: str
    tests: str
    shared_tests: str
    harbor_settings: NotRequired[str]
    """The task.toml that `settings` was made from."""


@dataclass(frozen=True)
class TaskFiles:
    folder: Path
    name: str
    spec: TaskSpec
    instruction: str
    start_tree: str
    start_commit: str
    hidden_tests: str
    solution: str
    build_context: str
    origins: list[str]
    from_project: bool
    own_files: OwnFiles | None
    """None for a case, which is a row of a file, and for a task read back from its Harbor export."""


@dataclass
class SuiteFiles:
    project: str
    name: str
    spec: SuiteSpec = field(default_factory=SuiteSpec)
    folder: Path | None = None
    """None for the suite that takes in tasks from outside any other."""
    text: str = ""
    tasks: list[TaskFiles] = field(default_factory=list)
    whole: bool = False
    """Whether `tasks` is every task that it has."""


def as_name(text: str) -> str:
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in text)[:200]


def read_task(folder: Path, suite: SuiteFiles) -> TaskFiles:
    if harbor.is_harbor_task(folder):
        return _read_harbor_task(folder, suite)
    file = folder / "task.json"
    source = shown(file)
    if not file.exists() and not {"verifier", "rubric", "expected"} & set(suite.spec.defaults):
        raise InputError(f'{source}: is missing. Create it with {{"verifier": "your test command"}}.')
    text = read_text(file) if file.exists() else "{}"
    given = storable(parse_json(text, source=source))
    if not isinstance(given, dict):
        raise InputError(f'{source}:1: must hold one object, such as {{"verifier": "pytest -q"}}.')

    def locate(key: str) -> str:
        if suite.folder and key in suite.spec.defaults and key not in given:
            return place(shown(suite.folder / "suite.toml"), suite.text, key)
        return place(source, text, key)

    spec = read_spec(given, suite.spec.defaults, locate)
    saved = store.put(file.read_bytes()) if file.exists() else ""
    return _task_files(folder, suite, spec, saved, locate, names_image=bool(given.get("image")))


def _read_harbor_task(folder: Path, suite: SuiteFiles) -> TaskFiles:
    harbor.refuse_leaving_links(folder)
    if (original := provenance.original_settings(folder)) is not None:
        return _read_our_export(folder, suite, original)
    text = read_text(file := folder / harbor.SETTINGS_FILE)
    given, locate = harbor.read_settings(folder, text), partial(place, shown(file), text)
    saved = store.put(json.dumps(given, indent=2).encode() + b"\n")
    files = _task_files(folder, suite, read_spec(given, {}, locate), saved, locate, names_image=False)
    assert files.own_files
    files.own_files["harbor_settings"] = store.put(text.encode())
    return files


def _read_our_export(folder: Path, suite: SuiteFiles, given: dict[str, Any]) -> TaskFiles:
    spec = read_spec(given, {}, lambda _: shown(folder / provenance.FILE))
    start, context = folder / provenance.START_ARCHIVE, folder / provenance.BUILD_ARCHIVE
    return TaskFiles(
        folder=folder,
        name=spec.name or as_name(folder.name),
        spec=spec,
        instruction=_read_instruction(folder / "instruction.md", spec),
        start_tree=store_archive(start) if start.exists() else store_folders(folder / provenance.START_TREE),
        start_commit="",
        hidden_tests=store_folders(folder / provenance.HIDDEN_TESTS),
        solution=store_folders(folder / "solution", leave_out=(harbor.SOLVE_SCRIPT,)),
        build_context=store_archive(context) if context.exists() else "",
        origins=origins_of(folder, spec, suite),
        from_project=False,
        own_files=None,
    )


def _task_files(
    folder: Path,
    suite: SuiteFiles,
    spec: TaskSpec,
    saved: str,
    locate: Callable[[str], str],
    *,
    names_image: bool,
) -> TaskFiles:
    """`saved` is the blob of its task.json."""
    prompt = harbor.instruction_file(folder) if spec.harbor else folder / "instruction.md"
    instruction = _read_instruction(prompt, spec)
    if (script := folder / "solution" / SCRIPT_FILE).exists():
        parse_script(read_text(script), source=shown(script))
    if (rules := folder / "solution" / JUDGE_RULES_FILE).exists():
        parse_rules(read_text(rules), source=shown(rules))
    try:
        start_tree, start_commit = store_start_tree(folder, spec, suite)
    except InputError as error:
        raise InputError(f'{locate("source")}: "source": {error}' if spec.source else str(error)) from None
    shared_tests = [suite.folder / "tests"] if suite.folder and not spec.harbor else []
    return TaskFiles(
        folder=folder,
        name=spec.name or as_name(folder.name),
        spec=spec,
        instruction=instruction,
        start_tree=start_tree,
        start_commit=start_commit,
        hidden_tests=store_folders(*shared_tests, folder / "tests"),
        solution=store_folders(folder / "solution"),
        build_context=_environment(folder, spec)
        if spec.harbor
        else _build_context(folder, locate("image") if names_image else None),
        origins=origins_of(folder, spec, suite),
        from_project=is_from_project(folder, spec, start_commit),
        own_files={
            "path": storable(_path_in_repository(folder, suite)),
            "settings": saved,
            "instruction": store.put(prompt.read_bytes()),
            "tests": store_folders(folder / "tests"),
            "shared_tests": store_folders(*shared_tests),
        },
    )


def read_spec(given: dict[str, Any], defaults: dict[str, Any], locate: Callable[[str], str]) -> TaskSpec:
    defaults = {} if given.get("harbor") is not None else defaults
    # A null takes back what the suite's defaults give.
    merged = {key: value for key, value in (defaults | given).items() if value is not None}
    return validated(TaskSpec, merged, locate)


def _path_in_repository(folder: Path, suite: SuiteFiles) -> str:
    holder = (suite.folder or folder).parent
    top = checkout_around(folder)
    return folder.relative_to(top or (holder.parent if holder.name == "evals" else holder)).as_posix()


def is_from_project(folder: Path, spec: TaskSpec, commit: str) -> bool:
    return bool(spec.source and (not spec.source.git or ask(folder, "cat-file", "-t", commit) == "commit"))


def _build_context(folder: Path, image_given_at: str | None) -> str:
    if not (dockerfile := folder / "Dockerfile").exists():
        return ""
    if image_given_at:
        raise InputError(f'{image_given_at}: "image": the task also has a Dockerfile. Keep one of the two.')
    if dockerfile.is_symlink():
        raise InputError(f"{shown(dockerfile)}: is a link, which a build cannot follow. Copy the file here.")
    read_text(dockerfile)
    return store_folders(folder, leave_out=NOT_IN_BUILDS)


def _environment(folder: Path, spec: TaskSpec) -> str:
    """In Harbor a prebuilt image comes before the Dockerfile."""
    environment = folder / harbor.ENVIRONMENT
    return store_folders(environment) if (environment / "Dockerfile").is_file() and not spec.image else ""


def origins_of(folder: Path, spec: TaskSpec, suite: SuiteFiles) -> list[str]:
    source = spec.source.git.removeprefix("file://") if spec.source and spec.source.git else "."
    places = [folder.resolve(), suite.folder or folder, (folder / typed_path(source)).resolve()]
    repositories = [
        repository for place in places if place.is_dir() for repository in _repositories_around(place)
    ]
    return sorted({str(place) for place in [*places, *repositories] if place.is_dir()})


def _repositories_around(folder: Path) -> list[Path]:
    """The nearest checkout and, for a worktree, the repository that holds its history."""
    top = checkout_around(folder)
    if top and (top / ".git").is_file():
        return [top, (top / ask(top, "rev-parse", "--git-common-dir")).resolve()]
    return [top] if top else []


def _read_instruction(file: Path, spec: TaskSpec) -> str:
    text = read_text(file) if file.exists() else ""
    if instruction := harbor.without_canary(text) if spec.harbor else text.strip():
        return instruction
    raise InputError(f"{shown(file)}: is missing or empty. Write in it what the agent should do.")


def store_start_tree(folder: Path, spec: TaskSpec, suite: SuiteFiles) -> tuple[str, str]:
    if spec.harbor:
        # Harbor copies an environment that is not built into the image's working directory.
        environment = folder / harbor.ENVIRONMENT
        return store_folders(*[] if (environment / "Dockerfile").exists() else [environment]), ""
    if (archive := folder / START_ARCHIVE).exists():
        if spec.source or (folder / "repo").exists():
            raise InputError(f"{shown(archive)}: the task has another start tree too. Keep one of the two.")
        return store_archive(archive), ""
    if not spec.source:
        return store_folders(folder / "repo"), ""
    if (folder / "repo").exists():
        raise InputError("the task also has a repo/ folder. Keep one of the two.")
    holder = suite.folder or folder
    evals = holder.parent if holder.parent.name == "evals" else holder
    return store_source(spec.source, task_folder=folder, evals_folder=evals)
