"""Puts a question about an attempt to a judge, and keeps all that was said."""

from django.conf import settings as django_settings

from evalweb.blobs import store
from evalweb.catalog.models import TaskVersion
from evalweb.core import outages
from evalweb.core.storable import storable
from evalweb.experiments.models import Attempt, Judgement
from runners import config
from runners.diffs import read_diff
from runners.judges import get_judge
from runners.judges.base import Ruling
from runners.judges.questions import Shape
from runners.judges.settings import JudgeSettings


def describe_judge(judge: JudgeSettings) -> str:
    """Raises InputError if this machine is to run the judge, and lacks what that needs."""
    if django_settings.EVALWEB_REDIS_URL and not judge.scripted:
        return f"{judge.label}, on a Celery worker with that machine's credentials"
    return get_judge(judge, config.environment()).description


def patch_as_text(attempt: Attempt) -> str:
    files = read_diff(store.read(attempt.patch)) if attempt.patch else []
    pieces = (file.header + (b"(a binary file)\n" if file.binary else file.body) for file in files)
    return b"".join(pieces).decode(errors="replace")


def keep(
    ruling: Ruling[Shape], attempt: Attempt, version: TaskVersion, purpose: Judgement.Purpose, outcome: str
) -> Judgement:
    """At once, whatever becomes of the job: the call was made and paid for."""
    judgement = Judgement(
        attempt=attempt,
        version=version,
        purpose=purpose,
        outcome=outcome,
        ruling=storable(ruling.value.model_dump(mode="json")) if ruling.value else {},
        problem=storable(ruling.problem),
        provider=ruling.provider,
        model=storable(ruling.model),
        prompt=store.put(storable(ruling.prompt).encode()),
        answer=store.put(storable(ruling.answer).encode()),
        duration_s=ruling.duration_s,
    )
    judgement.add_usage(ruling.usage)
    outages.insert_once(judgement)
    return judgement
