"""Logs a fault of our own, whose traceback could quote any credential that this process holds."""

import logging
import re
import traceback
from collections.abc import Mapping
from urllib.parse import unquote

from runners import config
from runners.redaction import Redactor

SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|HEADERS)S?\d*(_|$)", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")


def passwords_in_urls(variables: Mapping[str, str]) -> dict[str, str]:
    found = {name: _PASSWORD_IN_URL.search(value) for name, value in variables.items()}
    return {f"password of {name}": in_url[1] for name, in_url in found.items() if in_url}


def redactor_of_machine() -> Redactor:
    variables = config.environment()
    named = {name: value for name, value in variables.items() if SECRET_NAME.search(name)}
    passwords = passwords_in_urls(variables)
    decoded = {f"decoded {name}": unquote(value) for name, value in passwords.items() if "%" in value}
    return Redactor(named | passwords | decoded)


def log_fault(logger: logging.Logger, what: str) -> None:
    """In place of `logger.exception`."""
    try:
        said = redactor_of_machine()(traceback.format_exc())
    except Exception as error:
        said = f"The traceback is withheld, since the settings cannot be read: {error}"
    logger.error("%s\n%s", what, said)
