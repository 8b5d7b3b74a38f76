"""Filters and pages from an address. Pages and the API read them into the same records."""

from collections.abc import Sequence
from typing import Any, TypeVar

from django.core.paginator import Page, Paginator
from django.db.models import Func, IntegerField, QuerySet, Subquery
from django.http import HttpRequest
from pydantic import BaseModel, ValidationError

from runners.failures import InputError

F = TypeVar("F", bound=BaseModel)


def read_filters(kind: type[F], request: HttpRequest) -> F:
    """A form sends its empty fields too; they filter nothing."""
    given: dict[str, Any] = {}
    for name, field in kind.model_fields.items():
        if values := [value.strip() for value in request.GET.getlist(name) if value.strip()]:
            given[name] = values if isinstance(field.default, list) else values[-1]
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f'"{first["loc"][0]}" in the address is not valid. {first["msg"]}.') from None


def counted(rows: QuerySet[Any]) -> Subquery:
    return Subquery(rows.order_by().values(count=Func(template="COUNT(*)", output_field=IntegerField())))


def page_of(
    rows: QuerySet[Any] | Sequence[Any], request: HttpRequest, *, size: int, count: int | None = None
) -> "Page[Any]":
    """The page that `?page=` asks for, or the nearest one. `count` spares counting the rows again."""
    paginator = Paginator(rows, size)
    if count is not None:
        paginator.count = count
    return paginator.get_page(request.GET.get("page"))
