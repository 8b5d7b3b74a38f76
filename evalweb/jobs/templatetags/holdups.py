"""`{% load holdups %}{% holdups batch %}`: notices that say why its jobs wait."""

from django import template

from evalweb.jobs.holdups import Holdup, holdups
from evalweb.jobs.models import Batch

register = template.Library()


@register.inclusion_tag("workers/holdups.html", name="holdups")
def notices(batch: Batch) -> dict[str, list[Holdup]]:
    return {"holdups": holdups([batch])[batch.pk]}


@register.inclusion_tag("workers/holdups.html")
def holdups_of_batches(batch_ids: list[int]) -> dict[str, list[Holdup]]:
    """What several have in common is said once."""
    found = holdups(list(Batch.objects.filter(pk__in=batch_ids).order_by("pk")))
    return {"holdups": list({repr(each): each for own in found.values() for each in own}.values())}
