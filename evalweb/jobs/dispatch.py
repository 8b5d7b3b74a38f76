from collections.abc import Sequence

from evalweb.jobs.models import Batch
from evalweb.jobs.threads import Pool


def dispatch(batches: Sequence[Batch]) -> None:
    """Have committed batches worked on in the background. Those of one call share their threads."""
    if batches[0].owner:
        Pool([batch.pk for batch in batches], max(batch.limit for batch in batches))
        return
    from evalweb.jobs.broker import announce

    announce(batches[0].pk)
