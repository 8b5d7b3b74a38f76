"""Prefixed ids that sort by age and are unique across machines."""

import secrets
import threading
import time
from typing import Any, TypeVar

from django.db.models import Model, QuerySet
from django.utils.deconstruct import deconstructible

from runners.failures import InputError

_ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz"
_LENGTH, _RANDOM_BITS = 20, 55
_lock = threading.Lock()
_latest = 0

M = TypeVar("M", bound=Model)


class NotFound(InputError):
    pass


@deconstructible
class NewId:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix

    def __call__(self) -> str:
        global _latest
        with _lock:
            fresh = time.time_ns() // 1_000_000 << _RANDOM_BITS | secrets.randbits(_RANDOM_BITS)
            # Ids made within one millisecond still sort in the order of their making.
            number = _latest = max(fresh, _latest + 1 + secrets.randbits(24))
        digits = (_ALPHABET[number >> 5 * place & 31] for place in reversed(range(_LENGTH)))
        return f"{self.prefix}_{''.join(digits)}"

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, NewId) and other.prefix == self.prefix


def find(rows: QuerySet[M], reference: str) -> M:
    """The row that an id, a unique prefix of one, or `latest` names."""
    noun = rows.model._meta.verbose_name
    newest_first = rows.order_by("-pk")
    if reference == "latest":
        matches = list(newest_first[:1])
    elif reference.isascii() and reference.replace("_", "").isalnum():
        # A prefix is looked for in every row, and a whole id in the index.
        lookup = "pk" if len(reference.partition("_")[2]) == _LENGTH else "pk__startswith"
        matches = list(newest_first.filter(**{lookup: reference.lower()})[:10])
    else:
        matches = []
    if not matches and reference == "latest":
        raise NotFound(f"There is no {noun} yet. Start with `evalweb run` or `evalweb demo`.")
    if not matches:
        raise NotFound(f'No {noun} has the id "{reference}". Give an id, the start of one, or `latest`.')
    if len(matches) > 1:
        listed = "".join(f"\n  {row.pk}  {row}" for row in matches)
        raise InputError(f'"{reference}" matches more than one {noun}. Give more of the id:{listed}')
    return matches[0]
