"""`{% load squares %}`: a trial as a small link. A page has hundreds, too many to include a template for."""

from html import escape
from typing import Any

from django import template
from django.utils.safestring import mark_safe

register = template.Library()


@register.filter
def square(trial: Any, shown: Any = None) -> str:
    """`shown` is the trial that the page is about, if any. Loads no related row."""
    pk, state, name = escape(trial.pk), escape(trial.state), escape(trial.task_name)
    address = f"/traces/{escape(trial.trace_id)}/" if trial.trace_id else f"/trials/{pk}/"
    code = f" ({escape(trial.code)})" if trial.code else ""
    current = ' aria-current="true"' if shown and shown.pk == trial.pk else ""
    return mark_safe(
        f'<a id="square-{pk}" class="square {state}" href="{address}" '
        f'title="Trial {trial.number}: {state}{code}" aria-label="{name}, trial {trial.number}: {state}"'
        f"{current}></a>"
    )
