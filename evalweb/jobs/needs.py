"""What a job asks of a worker. Higher apps give a need its meaning, and each worker answers for itself."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any, TypedDict

from evalweb.jobs.models import NeedSet


class Need(TypedDict):
    kind: str
    label: str
    """Completes "It needs …"."""
    given: dict[str, Any]
    """It is stored, so it may name a variable, but never holds the value."""


def key_of(needs: object) -> str:
    return hashlib.sha256(json.dumps(needs, sort_keys=True).encode()).hexdigest()


def stored(needs: Iterable[Need]) -> int | None:
    """The id of their NeedSet. None if there are none, so that any worker will do."""
    if not (distinct := list({key_of(need): need for need in needs}.values())):
        return None
    return NeedSet.objects.get_or_create(digest=key_of(distinct), defaults={"needs": distinct})[0].pk
