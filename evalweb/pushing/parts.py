"""Puts a parcel together from the requests that brought it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from evalweb.accounts.models import User
from evalweb.pushing import parcels
from evalweb.pushing.documents import Again
from evalweb.pushing.models import Part
from runners import limits
from runners.failures import InputError


def keep_part(user: User, parcel: str, start: int, content: bytes) -> None:
    if start + len(content) > limits.UNPACKED_BYTES:
        Part.objects.filter(user=user, parcel=parcel).delete()
        raise parcels.too_large()
    Part.objects.update_or_create(user=user, parcel=parcel, start=start, defaults={"content": content})


@contextmanager
def whole_parcel(user: User, parcel: str, start: int, last: bytes) -> Iterator[parcels.Reader]:
    """The earlier parts go once it is taken or refused. After a fault, its last part can be sent again."""
    earlier = Part.objects.filter(user=user, parcel=parcel)
    try:
        with tempfile.SpooledTemporaryFile(1 << 20) as packed:
            while packed.tell() < start:
                content = earlier.filter(start=packed.tell()).values_list("content", flat=True).first()
                if not content:
                    raise Again("A part of the upload is no longer on the server.")
                packed.write(content)
            packed.write(last)
            packed.seek(0)
            yield parcels.Reader(packed)
    except InputError:
        earlier.delete()
        raise
    if start:
        earlier.delete()
