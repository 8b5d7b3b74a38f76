"""Which blobs a pusher may name: those that they sent, and those that everyone may read.

Any other counts as missing, whether it is here or not. So a digest alone tells nothing, and claims nothing.
"""

import tempfile
from collections.abc import Collection, Iterable
from typing import Any

from django.db.models import Q

from evalweb.accounts.models import User
from evalweb.blobs import store
from evalweb.blobs.places import is_digest
from evalweb.catalog.models import TaskVersion
from evalweb.core.batches import in_batches
from evalweb.pushing.documents import Again
from evalweb.pushing.models import Upload
from evalweb.pushing.parcels import Reader, damaged
from evalweb.pushing.tables import ABSENT
from runners import limits
from runners.failures import InputError

_AT_ONCE = 500


def missing_blobs(user: User, digests: Collection[str]) -> list[str]:
    held = set(
        Upload.objects.filter(Q(user=user) | Q(public=True), digest__in=digests).values_list(
            "digest", flat=True
        )
    )
    if others := set(digests) - held:
        # The largest blobs, which a server that has read the same task has from its own disk.
        held.update(TaskVersion.objects.filter(start_tree__in=others).values_list("start_tree", flat=True))
    return sorted(each for each in set(digests) if not (each in held and store.exists(each)))


def take_blobs(user: User, parcel: Reader) -> None:
    for record in parcel.lines():
        match record:
            case [str(digest), int(size)] if is_digest(digest):
                with tempfile.SpooledTemporaryFile(1 << 20) as packed:
                    parcel.copy(size, packed)
                    packed.seek(0)
                    try:
                        store.put_compressed(digest, packed, max_bytes=limits.UNPACKED_BYTES)
                    except store.DamagedBlob as error:
                        raise InputError(f"{error} Check the data folder that it was sent from.") from None
                Upload.objects.bulk_create([Upload(user=user, digest=digest)], ignore_conflicts=True)
            case _:
                raise damaged("a file comes without its digest and size")


def claim_blobs(user: User, named: Iterable[Any], *, publish: bool) -> None:
    """For rows that are about to name them."""
    named = list(named)
    if not all(map(is_digest, named)):
        raise damaged("a row names a file by something other than a digest")
    for batch in in_batches(sorted(set(named) - {ABSENT}), _AT_ONCE):
        if missing := missing_blobs(user, batch):
            raise Again(f"The file {missing[0]} has not been sent.")
        if publish:
            # One that is locked is being made public by another push, which must not be waited for.
            own = Upload.objects.filter(user=user, digest__in=batch, public=False)
            free = list(own.select_for_update(skip_locked=True).values_list("pk", flat=True))
            Upload.objects.filter(pk__in=free).update(public=True)
