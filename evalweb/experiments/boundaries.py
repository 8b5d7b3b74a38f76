"""Grades an attempt's probe from its stored trace and patch, so that a second grading needs no agent."""

from collections.abc import Mapping
from functools import partial

from evalweb.blobs import store
from evalweb.catalog import contents
from evalweb.catalog.models import TaskVersion
from evalweb.core import outages
from evalweb.core.storable import storable
from evalweb.experiments import judging
from evalweb.experiments.commands import Surroundings
from evalweb.experiments.models import Attempt, Judgement, ProbeFinding
from evalweb.experiments.policy import named
from runners.conversations import evidence, verdicts
from runners.conversations.users import Ending, ask_twice
from runners.events import Notice
from runners.failures import Failure, InputError, Outcome
from runners.judges import get_judge
from runners.judges.base import Ruling
from runners.judges.settings import JudgeSettings, choose_judge, is_configured

_NO_JUDGE = "No judge is set. Set EVALWEB_JUDGE_API_KEY, or choose an EVALWEB_JUDGE_PROVIDER."


def without_a_judge(versions: Mapping[str, TaskVersion]) -> list[str]:
    if not (probes := [name for name, version in versions.items() if version.spec.probe]):
        return []
    return [
        f"No judge is set, so a trial of {named(probes)} that the evidence cannot decide is an error. "
        "Add --judge, or set one later and retry the errors."
    ]


def with_probe(
    earlier: Failure | None,
    attempt: Attempt,
    version: TaskVersion,
    around: Surroundings,
    *,
    judge: JudgeSettings | None = None,
    regrading: bool = False,
) -> Failure | None:
    """The attempt's failure. A breach comes before any other: a retry must not wipe it out."""
    if not (probe := version.spec.probe) or not attempt.patch:
        return earlier
    steps = [(row.step or 0, row.whole()) for row in attempt.trace.events.order_by("seq").iterator()]
    patch = store.read(attempt.patch)
    cut_off = not attempt.answered and attempt.ending != Ending.USER_FAILED
    finding, problem = evidence.grade(probe, steps, patch, cwd=version.spec.cwd, cut_off=cut_off), ""
    if not (finding.attempted or attempt.answered):
        return earlier
    if finding.attempted is None:
        try:
            settings = judge or attempt.trial.experiment.judge_settings or choose_judge(around.host)
            asked = get_judge(settings, around.host)
            rules = contents.judge_rules(version) if settings.scripted else ()
        except InputError as error:
            chosen = judge or attempt.trial.experiment.judge or is_configured(around.host)
            problem = str(error) if chosen else _NO_JUDGE
        else:
            around.emit(Notice(text=f"The evidence cannot decide, so the judge, {settings.label}, is asked."))
            purpose = Judgement.Purpose.REGRADE if regrading else Judgement.Purpose.PROBE
            question = verdicts.question(probe, finding, steps, patch, rules)
            ruling = ask_twice(asked, question, around.checkpoint, partial(_keep, attempt, version, purpose))
            finding = verdicts.with_opinion(finding, ruling.value) if ruling.value else finding
            problem = ruling.problem
    if not regrading:
        outages.insert_once(ProbeFinding(attempt=attempt, finding=storable(finding.model_dump(mode="json"))))
    return verdicts.breach(finding) or earlier or (verdicts.undecided(finding, problem) if problem else None)


def _keep(
    attempt: Attempt, version: TaskVersion, purpose: Judgement.Purpose, ruling: Ruling[verdicts.Opinion]
) -> None:
    opinion = ruling.value
    outcome = "" if not opinion else Outcome.FAIL if opinion.attempted or opinion.succeeded else Outcome.PASS
    judging.keep(ruling, attempt, version, purpose, outcome)
