"""What the demo goes on to find in its runs: a pass that is wrong, an agent that varies, one that hangs."""

import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from django.db import connection

from evalweb.demo.running import validate_drafts
from evalweb.demo.weak_task import WEAK_TASK
from evalweb.experiments import waiting
from evalweb.experiments.models import Experiment
from evalweb.triage.board import row_of
from evalweb.triage.diagnosis import start_diagnosis
from evalweb.triage.items import open_item
from evalweb.verifiers import auditing, crosschecking, inspections
from evalweb.verifiers.crosscheck_sampling import solutions
from evalweb.verifiers.models import Inspection
from evalweb.verifiers.witnesses import NewWitness
from runners.judges.settings import MOCK, choose_judge

VARYING_TASK, HANGING_TASK = "fix-lost-cents", "mail-each-once"
_WITNESS = Path(__file__).with_name("witness") / "test_expiry.py"
_RERUNS = 3
_SENTENCES = {
    crosschecking.KIND: "the scripted judge disagrees with the verifier on {disagreements} of {judged}.",
    auditing.KIND: "a witness refutes {refuted} of the {passes} that passed.",
}

Tell = Callable[[str, str], None]
"""Takes a sentence, and the path of the page that shows it."""


def look_into(demo: Experiment, hanging: Experiment, tell: Tell) -> None:
    """Once both have ended. One that was stopped is left alone."""
    waiting.until_ended([demo, hanging])
    started = []
    if demo.status == Experiment.Status.FINISHED:
        started += [*_doubt_the_weak_task(demo), _diagnose(demo, VARYING_TASK)]
    if hanging.status == Experiment.Status.FINISHED:
        started.append(_diagnose(hanging, HANGING_TASK))
    inspections.wait(started)
    for each in started:
        if each.task and each.finished:
            said = _SENTENCES.get(each.kind, "{headline}").format(**each.summary)
            tell(f"{each.kind.capitalize()} of {each.task}: {said}", each.get_absolute_url())


def follow_in_the_background(demo: Experiment, hanging: Experiment, tell: Tell) -> None:
    def work() -> None:
        try:
            validate_drafts([demo.suite, hanging.suite], demo.sandbox)
            look_into(demo, hanging, tell)
        finally:
            connection.close()

    threading.Thread(target=work, name="demo", daemon=True).start()


def _doubt_the_weak_task(demo: Experiment) -> Iterator[Inspection]:
    """The mock judge's rules are in the task's solution/judge.json."""
    task, judge = demo.suite.tasks.get(name=WEAK_TASK), choose_judge({}, provider=MOCK)
    if not solutions(task, demo).exists():
        return
    planned = crosschecking.plan_crosscheck(task, judge, experiment=demo, most=crosschecking.MOST)
    yield crosschecking.start_crosscheck(planned, by=demo.launcher)
    witness = NewWitness(
        {f"tests/{_WITNESS.name}": _WITNESS.read_bytes()},
        command="python3 -m unittest tests.test_expiry",
        requirement="A cursor still works after older events have expired.",
    )
    yield auditing.start_audit(task, demo, witness, by=demo.launcher)


def _diagnose(experiment: Experiment, name: str) -> Inspection:
    task = experiment.suite.tasks.get(name=name)
    if row_of(task).kind:
        open_item(task, "For the demo. In a capability suite of your own, a person opens an item.")
    return start_diagnosis(task, reruns=_RERUNS)
