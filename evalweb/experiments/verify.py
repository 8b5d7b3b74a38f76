"""The one way to grade a patch: start tree, setup, patch, rules, `verify_setup`, hidden tests, verifier."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from evalweb.blobs import store
from evalweb.catalog import contents
from evalweb.catalog.matching import compare
from evalweb.catalog.models import TaskVersion
from evalweb.experiments import harbor, junit, policy, skipped_tests, witnessing
from evalweb.experiments.commands import Ran, Surroundings, TaskShell
from evalweb.experiments.credentials import redactor_for
from evalweb.experiments.preparation import SetupFailed, prepared_shell
from evalweb.experiments.steering import Baseline
from runners.diffs import read_diff
from runners.events import Action, Notice
from runners.failures import Code, Failure
from runners.redaction import Redactor
from runners.workspace import trees
from runners.workspace.copies import Workspace
from runners.workspace.git import GitError

# A verifier that is still running after this long has started.
PROBE_S = 15.0
# The shell's own "cannot execute" and "not found".
_COULD_NOT_START = (126, 127)
_MISSING_RUNNER = re.compile(
    r"python[\d.]*: No module named (pytest|nose2?|tox|nox|coverage|mypy|ruff)$"
    r"|(python[\d.]*: can't open file '|sh: \d+: cannot open )\S*\btests?/",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Verification:
    of_verifier: Failure | None
    exit_code: int | None = None
    output: str = ""
    tests: list[dict[str, Any]] = field(default_factory=list)
    findings: list[policy.Finding] = field(default_factory=list)

    @property
    def failure(self) -> Failure | None:
        """A broken rule comes before whatever the verifier said."""
        return policy.violation(self.findings) or self.of_verifier

    @property
    def started(self) -> bool:
        failure = self.of_verifier
        return failure is None or failure.kind in (Code.VERIFIER_FAILED, Code.VERIFIER_TIMEOUT)


def verify(
    version: TaskVersion,
    patch: bytes,
    around: Surroundings,
    *,
    same: Baseline | None = None,
    redact: Redactor | None = None,
    keep_in: Workspace | None = None,
    answer: str | None = None,
    solution: str = "",
) -> Verification:
    """Grade in a fresh copy, or in the `same` sandbox that the agent worked in.

    `redact` knows the secrets that the patch's author was given. By default, those that the task forwards.
    `keep_in` is an empty workspace to make the copy in, which is then left as it is.
    `answer` is compared with what the task expects. None is for a patch that comes without one.
    `solution` is a Harbor task's solution folder, whose script runs in the fresh copy first.
    """
    timeout_s, files = version.spec.verifier_timeout_s, read_diff(patch)
    redact = redact or redactor_for(version, None, around.host)
    if same:
        verification = _undo_and_run(same, [path for file in files for path in file.paths], redact, timeout_s)
    elif version.spec.is_case and not (patch or version.spec.verifier or version.spec.witnesses):
        verification = Verification(None)
    else:
        verification = _in_fresh_copy(version, patch, around, timeout_s, redact, keep_in, solution)
    if answer is not None and not verification.of_verifier:
        verification = _with_answer(verification, version, answer, redact)
    broken_rules = policy.broken_rules(version.spec, files, redact)
    verification = replace(verification, findings=[*broken_rules, *verification.findings])
    failure = verification.of_verifier
    if failure and failure.kind is Code.SETUP_FAILED:
        # The agent's work is done and kept, so only the grading is tried again.
        return replace(verification, of_verifier=Failure(Code.VERIFIER_BROKEN, failure.message))
    # By Harbor's rule a missing reward is an error, whoever caused it.
    broken = failure and failure.kind is Code.VERIFIER_BROKEN and not version.spec.harbor
    if failure and broken and probe(version, around).started:
        blamed = Failure(
            Code.VERIFIER_FAILED, f"With this patch the verifier cannot start: {failure.message}"
        )
        return replace(verification, of_verifier=blamed)
    return verification


def _with_answer(
    verification: Verification, version: TaskVersion, answer: str, redact: Redactor
) -> Verification:
    if (expected := version.spec.expected) is None:
        return verification
    found = compare(version.spec.match, expected, answer)
    # A quotation is cut short, and half a secret would no longer be known for one.
    if (hidden := redact(answer)) != answer:
        found = replace(found, said=compare(version.spec.match, expected, hidden).said)
    code = Code.VERIFIER_TIMEOUT if found.timed_out else Code.VERIFIER_FAILED
    return replace(
        verification,
        of_verifier=None if found.matches else Failure(code, found.said),
        output="\n".join(filter(None, [verification.output, found.said])),
    )


def probe(version: TaskVersion, around: Surroundings) -> Verification:
    """Whether setup works and the verifier starts, with no agent's patch."""
    unseen = replace(around, emit=lambda event: None)
    timeout_s = min(PROBE_S, version.spec.verifier_timeout_s)
    redact = redactor_for(version, None, around.host)
    untouched = _in_fresh_copy(version, b"", unseen, timeout_s, redact)
    # A verifier may call a program that the task asks for. Then the reference shows that it can start.
    broken = untouched.failure and untouched.failure.kind is Code.VERIFIER_BROKEN
    reference = contents.reference_patch(version) if broken else None
    solution = harbor.solving_tree(version) if broken and not reference else ""
    solved = partial(_in_fresh_copy, version, reference or b"", unseen, timeout_s, redact, None, solution)
    if (reference or solution) and solved().started:
        return replace(untouched, of_verifier=Failure(Code.VERIFIER_FAILED, "It starts only once solved."))
    return untouched


def _in_fresh_copy(
    version: TaskVersion,
    patch: bytes,
    around: Surroundings,
    timeout_s: float,
    redact: Redactor,
    keep_in: Workspace | None = None,
    solution: str = "",
) -> Verification:
    workspace = keep_in or Workspace.create()
    paths = [path for file in read_diff(patch) for path in file.paths]
    try:
        with prepared_shell(version, workspace, around, timeout_s=version.spec.timeout_s) as shell:
            baseline = Baseline(shell, paths)
            try:
                workspace.apply(patch)
            except GitError as error:
                said = f"The patch does not apply to a fresh copy. Is setup the same each time?\n{error}"
                return Verification(Failure(Code.PATCH_NOT_APPLIED, said[:1000]))
            if solution:
                harbor.solve(shell, solution)
            return _undo_and_run(baseline, paths, redact, timeout_s)
    except SetupFailed as failed:
        return (
            _ended(Code.SETUP_FAILED, failed.ran)
            if failed.ran
            else Verification(Failure(Code.SETUP_FAILED, str(failed)))
        )
    finally:
        if not keep_in:
            workspace.discard()


def _undo_and_run(
    baseline: Baseline, changed: Sequence[str], redact: Redactor, timeout_s: float
) -> Verification:
    shell = baseline.shell
    if shell.version.spec.harbor:
        return _with_witnesses(_by_reward(shell, timeout_s), shell, timeout_s)
    paths = dict.fromkeys([*changed, *contents.start_template(shell.version).links])
    links = policy.leaving_links(shell.workspace.root, paths, seen_as=shell.box.root)
    try:
        edits = baseline.undo(redact)
    except (OSError, SetupFailed) as error:
        said = f"The files that steer the tests could not be put back: {error}"
        return Verification(Failure(Code.VERIFIER_BROKEN, said))
    if undone := [edit.path for edit in edits if edit.undone]:
        said = (
            f"Undone before verifying, because they steer the test runner: edits to {policy.named(undone)}."
        )
        shell.around.emit(Notice(level="warning", text=said))
    return replace(
        _with_witnesses(_run_verifier(shell, timeout_s), shell, timeout_s), findings=[*edits, *links]
    )


def _by_reward(shell: TaskShell, timeout_s: float) -> Verification:
    try:
        ran, failure = harbor.run_tests(shell, timeout_s)
    except OSError as error:
        return Verification(Failure(Code.VERIFIER_BROKEN, f"The tests could not be run in /tests: {error}"))
    return Verification(_too_slow(timeout_s) if ran.timed_out else failure, ran.exit_code, ran.output)


def _too_slow(timeout_s: float) -> Failure:
    return Failure(Code.VERIFIER_TIMEOUT, f"The verifier was stopped at its time limit of {timeout_s:g} s.")


def _run_verifier(shell: TaskShell, timeout_s: float) -> Verification:
    spec = shell.version.spec
    if not spec.verifier:
        return Verification(None)
    try:
        if (setup := shell.set_up(spec.verify_setup, spec.timeout_s)) and not setup[-1].ok:
            return _ended(Code.VERIFIER_BROKEN, setup[-1])
        # A report that was there before the verifier ran is not the verifier's.
        for stale in _reports(shell):
            stale.unlink()
        with store.open_blob(shell.version.hidden_tests) as archive:
            skip = partial(witnessing.belongs_to_one, spec)
            laid = trees.unpack(archive, shell.workspace.root, under=spec.tests_at, skip=skip)
        hidden = skipped_tests.sources(shell.workspace.root, laid if spec.junit else [])
        ran = shell.run(spec.verifier, Action.VERIFIER, timeout_s)
    except OSError as error:
        return Verification(
            Failure(Code.VERIFIER_BROKEN, f"The hidden tests could not be put in place: {error}")
        )
    if _could_not_start(ran):
        return _ended(Code.VERIFIER_BROKEN, ran)
    tests = _read_tests(shell)
    failure: Failure | None
    if ran.timed_out:
        failure = _too_slow(timeout_s)
    elif not ran.ok or any(test["status"] == "failed" for test in tests):
        failure = Failure(Code.VERIFIER_FAILED, _what_failed(ran, tests))
    else:
        failure = _unproven(shell.version, tests, hidden)
    return Verification(failure, ran.exit_code, ran.output, tests)


def _could_not_start(ran: Ran) -> bool:
    unstarted = ran.exit_code in _COULD_NOT_START or bool(_MISSING_RUNNER.search(ran.output))
    return unstarted and not ran.timed_out and not ran.ok


def _with_witnesses(verification: Verification, shell: TaskShell, timeout_s: float) -> Verification:
    """They run after a failure too, so that the untouched start tree shows one that cannot start."""
    failure, exit_code = verification.of_verifier, verification.exit_code
    if not shell.version.spec.witnesses or (failure and failure.kind is not Code.VERIFIER_FAILED):
        return verification
    try:
        runs = list(witnessing.run_witnesses(shell, timeout_s))
    except OSError as error:
        return Verification(Failure(Code.VERIFIER_BROKEN, f"A witness could not be put in place: {error}"))
    outputs, tests = [verification.output], list(verification.tests)
    for witness, ran in runs:
        outputs.append(f"Witness {witness.name}: $ {ran.command}\n{ran.output}")
        if verification.tests:
            tests.append(witnessing.as_test(witness, ran))
        if _could_not_start(ran):
            failure = Failure(Code.VERIFIER_BROKEN, f"The witness {witness.name}: {ran.complaint}")
        elif not ran.ok and not failure:
            code = Code.VERIFIER_TIMEOUT if ran.timed_out else Code.VERIFIER_FAILED
            how = "ran out of time" if ran.timed_out else "failed"
            failure = Failure(code, f"The witness {witness.name} {how}. {witness.requirement}".strip())
        exit_code = exit_code or ran.exit_code
    return Verification(failure, exit_code, "\n".join(filter(None, outputs)), tests)


def _unproven(version: TaskVersion, tests: list[dict[str, Any]], hidden: dict[str, str]) -> Failure | None:
    """Code under test can end the runner with status 0, or skip a test, so a report must show the pass."""
    if not (report := version.spec.junit):
        return None
    if not tests:
        said = f"The verifier exited with status 0, but {report} is missing, unreadable or lists no test."
    elif skipped := skipped_tests.skipped_hidden(tests, hidden, contents.start_template(version).tree):
        said = f"Hidden tests were skipped, which is not a pass: {policy.named(skipped)}"
    elif not any(test["status"] == "passed" for test in tests):
        said = "Every test was skipped, which is not a pass."
    else:
        return None
    return Failure(Code.VERIFIER_FAILED, said)


def _ended(code: Code, ran: Ran) -> Verification:
    return Verification(Failure(code, ran.complaint), ran.exit_code, ran.output)


def _reports(shell: TaskShell) -> list[Path]:
    name, root = shell.version.spec.junit, shell.workspace.root
    places = dict.fromkeys([shell.cwd / name, root / name] if name else [])
    # The patch may have left a link there, and what lies outside the workspace is not ours to read or delete.
    return [place for place in places if place.is_file() and place.resolve().is_relative_to(root)]


def _read_tests(shell: TaskShell) -> list[dict[str, Any]]:
    if not (name := shell.version.spec.junit):
        return []
    try:
        if reports := _reports(shell):
            return junit.read_tests(reports[0])
        problem = "the verifier did not write it"
    except (junit.UnreadableReport, OSError) as error:
        problem = str(error)
    shell.around.emit(Notice(level="warning", text=f"No per-test results from {name}: {problem}."))
    return []


def _what_failed(ran: Ran, tests: list[dict[str, Any]]) -> str:
    failed = [test["name"] for test in tests if test["status"] == "failed"]
    if not failed:
        return f"The verifier exited with status {ran.exit_code}."
    return f"{len(failed)} of {len(tests)} tests failed: {policy.named(failed)}"
