"""The key that signs sessions, and the cookie names that follow from it."""

import hashlib
from pathlib import Path

from runners.failures import InputError

_SHORTEST = 50


def secret_key(given: str | None, home: Path) -> str:
    if not given:
        return (home / "secret_key").read_text().strip()
    if len(given.strip()) < _SHORTEST:
        raise InputError(
            f"EVALWEB_SECRET_KEY is shorter than {_SHORTEST} characters. Make one with "
            "`openssl rand -hex 32`, or unset it."
        )
    return given.strip()


def cookie_names(key: str) -> tuple[str, str]:
    """The session's and CSRF's. Browsers share cookies between ports, so two stores must not share names."""
    store = hashlib.sha256(f"cookies {key}".encode()).hexdigest()[:10]
    return f"evalweb_{store}_session", f"evalweb_{store}_csrf"
