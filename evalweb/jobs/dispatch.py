from collections.abc import Sequence

from django.conf import settings

from evalweb.jobs.models import Batch
from evalweb.jobs.threads import Pool


def check_dispatch() -> None:
    """Before anything is stored: raises InputError if workers could not be told of it."""
    if settings.EVALWEB_REDIS_URL:
        from evalweb.jobs.broker import check_broker

        check_broker()


def dispatch(batches: Sequence[Batch]) -> None:
    """Have committed batches worked on in the background. Those of one call share their threads."""
    if batches[0].owner:
        Pool([batch.pk for batch in batches], max(batch.limit for batch in batches))
        return
    from evalweb.jobs.broker import announce

    announce(batches[0].pk)
