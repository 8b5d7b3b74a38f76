"""A task version as a Harbor task, schema 1.4."""

import json
import math
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from shlex import quote
from typing import Any

import tomlkit

from evalweb.authoring.export_files import instruction_of, own_settings, tags_of, unpack
from evalweb.authoring.scaffold import json_text
from evalweb.blobs import store
from evalweb.catalog import contents, harbor, provenance
from evalweb.catalog.models import TaskVersion
from evalweb.catalog.specs import LONGEST_TIME_S, TaskSpec
from evalweb.catalog.start_trees import store_folders
from evalweb.catalog.task_files import REFERENCE_FILE
from evalweb.experiments import witnessing
from runners.failures import InputError
from runners.sandboxes.base import IMAGES_OWN, WORKSPACE
from runners.sandboxes.images import DEFAULT_IMAGE
from runners.textfiles import parse_toml, read_text
from runners.workspace import trees

_OURS = provenance.OURS
_ONE_COMMIT = """\
if command -v git >/dev/null; then
    git -c safe.directory='*' ls-files -z >/tmp/tracked 2>/dev/null || :
    rm -rf .git
    git init -q .
    git config user.name evalweb
    git config user.email evalweb@localhost
    git add -A {force}
    xargs -0r git add -f -- </tmp/tracked 2>/dev/null || :
    rm /tmp/tracked
    git commit -q --allow-empty -m Start
fi"""
_SHELL = "shell=$(command -v bash || echo /bin/sh)"
_GRADING = """\
reward() {
    rm -rf /logs/verifier/reward.json /logs/verifier/reward.txt
    mkdir -p /logs/verifier
    [ -z "$1" ] || echo "$1" >/logs/verifier/reward.txt
    exit 0
}
# A command that cannot start leaves no reward, which is an error and not a failure.
check() {
    (cd "$1" || exit 1; "$shell" -c "$2")
    case $? in 0) ;; 126 | 127) reward '' ;; *) reward 0 ;; esac
}
# A hidden file replaces whatever is in its way, and no link is followed.
folder() {
    [ "$1" = . ] && return
    folder "$(dirname "$1")"
    { [ -d "$1" ] && [ ! -L "$1" ]; } || { rm -f "./$1" && mkdir "./$1"; }
}
lay() {
    { folder "$(dirname "./$2")" && rm -rf "./$2" && cp -P "/tests/hidden/$1" "./$2"; } || reward ''
}"""
_SHOWN_BY_REPORT = """\
[ -f "$report" ] && ! grep -Eq '<(failure|error)([ />]|$)' "$report" || reward 0
count() { grep -Eo "<$1([ />]|$)" "$report" | wc -l; }
[ "$(count testcase)" -gt "$(count skipped)" ] || reward 0"""


def write(version: TaskVersion, folder: Path) -> list[str]:
    """Returns what Harbor's format cannot carry."""
    spec = version.spec
    if spec.harbor and spec.harbor.unsupported:
        needs = ", ".join(spec.harbor.unsupported)
        raise InputError(f"{version.task} needs {needs}, which was not stored. Use its original folder.")
    if not spec.verifier:
        raise InputError(
            f"{version.task} has no `verifier` command, and Harbor grades only by a script. "
            "Export it with `--format evalweb`."
        )
    unpack(contents.solution_tree(version), folder / "solution")
    if spec.harbor:
        unpack(version.build_context or version.start_tree, folder / harbor.ENVIRONMENT)
        unpack(version.hidden_tests, folder / "tests")
    else:
        _write_environment(version, folder / harbor.ENVIRONMENT)
        hidden = unpack(version.hidden_tests, folder / provenance.HIDDEN_TESTS)
        _write_script(folder, f"tests/{harbor.TEST_SCRIPT}", *_test_script(spec, hidden))
        _write_solution(version, folder)
    (folder / harbor.ENVIRONMENT).mkdir(exist_ok=True)
    (folder / "instruction.md").write_bytes(instruction_of(version))
    (folder / harbor.SETTINGS_FILE).write_bytes(tomlkit.dumps(_settings(version)).encode())
    if not spec.harbor:
        _write_provenance(version, folder)
    return list(_left_behind(version, folder))


def _write_provenance(version: TaskVersion, folder: Path) -> None:
    if store_folders(folder / provenance.START_TREE) != version.start_tree:
        (folder / provenance.START_ARCHIVE).write_bytes(store.read(version.start_tree))
    if version.build_context:
        (folder / provenance.BUILD_ARCHIVE).write_bytes(store.read(version.build_context))
    carried = {"fingerprint": provenance.fingerprint(folder), "task": own_settings(version)}
    (folder / provenance.FILE).write_bytes(json_text(carried).encode())


def _root(spec: TaskSpec) -> str:
    if spec.workdir == IMAGES_OWN:
        raise InputError("A script cannot know the image's own WORKDIR. Give `workdir` as a path.")
    return spec.workdir or str(WORKSPACE)


def _cwd(spec: TaskSpec) -> str:
    return posixpath.normpath(f"{_root(spec)}/{spec.cwd}")


def _settings(version: TaskVersion) -> dict[str, Any]:
    spec, task, own = version.spec, version.task, version.spec.harbor
    saved = task.own_files.get("harbor_settings") if own else None
    before = parse_toml(store.read(saved).decode(), source=harbor.SETTINGS_FILE) if saved else {}
    package = before.get("task", {})
    organisation = package.get("name", "").rpartition("/")[0] or task.suite.project.name
    workdir = spec.workdir if own else _cwd(spec)
    environment = {
        **{key: before.get("environment", {}).get(key) for key in ("build_timeout_sec", "storage_mb")},
        "docker_image": spec.image if own else None,
        "workdir": None if workdir == IMAGES_OWN else workdir,
        "cpus": math.ceil(spec.cpus),
        "memory_mb": spec.memory_mb,
        "network_mode": "public" if spec.network else "no-network",
        "env": {name: f"${{{name}:-}}" for name in spec.pass_env} | spec.env,
    }
    return {
        "schema_version": "1.4",
        "task": package
        | {
            "name": f"{_name_part(organisation)}/{_name_part(task.name)}",
            "keywords": tags_of(task),
        },
        "metadata": before.get("metadata", {}) | ({"category": task.work_class} if task.work_class else {}),
        "agent": {"timeout_sec": spec.timeout_s} if spec.timeout_s < LONGEST_TIME_S else {},
        "verifier": {"timeout_sec": spec.verifier_timeout_s, "env": own.verifier_env if own else {}},
        "solution": {"env": own.solution_env if own else {}},
        "environment": {key: value for key, value in environment.items() if value is not None},
    }


def _name_part(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9._-]+|\.{2,}", "-", name).lstrip("._-") or "task"


def _write_environment(version: TaskVersion, folder: Path) -> None:
    spec, root = version.spec, _root(version.spec)
    unpack(version.build_context, folder)
    for name in ("Dockerfile", ".dockerignore"):
        if trees.leads_out(folder, name):
            raise InputError(f"The task's {name} is a link that leads out of its folder. Make it a file.")
    base = (
        read_text(folder / "Dockerfile") if version.build_context else f"FROM {spec.image or DEFAULT_IMAGE}"
    )
    trees.remove(folder / _OURS)
    (folder / _OURS / "start").mkdir(parents=True)
    unpack(version.start_tree, folder / _OURS / "start")
    _write_script(
        folder,
        f"{_OURS}/set-up.sh",
        "set -e",
        _SHELL,
        *([] if spec.workdir else [f"rm -rf {root}"]),
        f"mkdir -p {quote(root)}",
        f"cd {quote(root)}",
        f"[ ! -d /tmp/{_OURS}/start ] || cp -a /tmp/{_OURS}/start/. .",
        _ONE_COMMIT.format(force="" if spec.workdir else "-f"),
        *(f"export {name}={quote(value)}" for name, value in spec.env.items()),
        *(f'(cd {quote(_cwd(spec))} && "$shell" -c {quote(command)})' for command in spec.setup),
    )
    if "evalweb-ca.crt" in base:
        trees.write_file(folder, "evalweb-ca.crt", b"")
    if (ignores := folder / ".dockerignore").is_file():
        trees.write_file(folder, ignores.name, ignores.read_bytes() + f"\n!{_OURS}\n".encode())
    steps = [
        base.rstrip(),
        "USER root",
        "ENTRYPOINT []",
        f"COPY {_OURS} /tmp/{_OURS}",
        f"RUN sh /tmp/{_OURS}/set-up.sh && rm -rf /tmp/{_OURS}",
        f"WORKDIR {json.dumps(_cwd(spec), ensure_ascii=False) if ' ' in _cwd(spec) else _cwd(spec)}",
    ]
    trees.remove(folder / "Dockerfile")
    (folder / "Dockerfile").write_bytes("\n".join([*steps, ""]).encode())


def _test_script(spec: TaskSpec, hidden: list[str]) -> Iterator[str]:
    root, cwd = quote(_root(spec)), quote(_cwd(spec))
    yield from (_SHELL, _GRADING, f"cd {root} || reward 0")
    yield from (f"check {cwd} {quote(command)}" for command in spec.verify_setup)
    reports = [f"{cwd}/{quote(spec.junit)}", f"{root}/{quote(spec.junit)}"] if spec.junit else []
    yield from (f"rm -f {report}" for report in dict.fromkeys(reports))
    for path in hidden:
        if not witnessing.belongs_to_one(spec, path):
            yield f"lay {quote(path)} {quote(posixpath.normpath(f'{spec.tests_at}/{path}'))}"
    yield f"check {cwd} {quote(spec.verifier)}"
    if reports:
        yield f'report={reports[0]}; [ -f "$report" ] || report={reports[1]}'
        yield _SHOWN_BY_REPORT
    for witness in spec.witnesses:
        prefix = f"{witnessing.folder_of(witness.name)}/"
        for path in (path for path in hidden if path.startswith(prefix)):
            place = quote(path.removeprefix(prefix))
            yield f"lay {quote(path)} {place} && chmod +x ./{place}"
        yield f"check {root} {quote(witness.command)}"
    yield "reward 1"


def _write_solution(version: TaskVersion, folder: Path) -> None:
    if reference := contents.reference_patch(version):
        trees.remove(patch := folder / "solution" / REFERENCE_FILE)
        patch.write_bytes(reference)
        inside = f"/solution/{REFERENCE_FILE}"
        _write_script(
            folder,
            f"solution/{harbor.SOLVE_SCRIPT}",
            f"cd {quote(_root(version.spec))} || exit",
            f"command -v git >/dev/null && exec git apply --whitespace=nowarn {inside}",
            f"exec patch -p1 -i {inside}",
        )


def _write_script(folder: Path, path: str, *lines: str) -> None:
    text = "\n".join(["#!/bin/sh", *lines, ""])
    trees.write_file(folder, path, text.encode(errors="surrogateescape"))
    (folder / path).chmod(0o755)


def _left_behind(version: TaskVersion, folder: Path) -> Iterator[str]:
    spec = version.spec
    lost = [
        *("rubric", "expected", "allowed_paths", "prohibited_paths", "mounts", "max_processes"),
        *("follow_ups", "auto_user", "probe"),
        *(
            "own_agent_files",
            "review",
            *(("setup", "verify_setup", "witnesses", "cwd") if spec.harbor else ()),
        ),
    ]
    if keys := [f"`{key}`" for key in lost if key in version.settings]:
        yield f"Harbor has no place for {', '.join(keys)}."
    if not (folder / "solution" / harbor.SOLVE_SCRIPT).exists():
        yield "There is no reference, so Harbor's oracle has no solution/solve.sh to run."
    if spec.harbor:
        return
    yield "Harbor grades in the agent's own container, and does not undo edits that steer the test runner."
    if spec.junit:
        yield "In Harbor, a hidden test that is skipped while others pass does not fail the task."
    if spec.setup and spec.pass_env:
        yield "`setup` runs while the image is built, without the variables of `pass_env`."
    if not version.has_image:
        yield f"The task names no image, so its Dockerfile starts from {DEFAULT_IMAGE}. Add what it needs."
