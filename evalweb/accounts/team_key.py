"""Servers that share a PostgreSQL database share their sessions, whatever data folder each has."""

from django.conf import settings
from django.db import connection

from evalweb.accounts.models import TeamKey
from evalweb.core.signing import cookie_names
from runners.config import environment


def adopt_team_key() -> None:
    """The first server's key becomes the team's, so that those who are signed in there stay so."""
    if connection.vendor == "sqlite" or "EVALWEB_SECRET_KEY" in environment():
        return
    settings.SECRET_KEY = TeamKey.objects.get_or_create(pk=1, defaults={"key": settings.SECRET_KEY})[0].key
    settings.SESSION_COOKIE_NAME, settings.CSRF_COOKIE_NAME = cookie_names(settings.SECRET_KEY)
