"""Reads the OpenID Connect settings. Django's settings import this, so it touches no model."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from evalweb.core import extras
from runners.failures import InputError

PROVIDER_ID = "oidc"
APPS = [
    "allauth",
    "allauth.account",
    "allauth.socialaccount",
    "allauth.socialaccount.providers.openid_connect",
]
# Only TLS proves that an answer is the provider's, unless it runs on this machine.
_ISSUER = re.compile(r"(https://[^/\s]+|http://(127\.0\.0\.1|localhost)(:\d+)?)(/\S*)?")


@dataclass(frozen=True)
class Oidc:
    issuer: str
    client_id: str
    secret: str = field(repr=False)
    domains: list[str]
    role: str

    def allauth_providers(self) -> dict[str, Any]:
        app = {"provider_id": PROVIDER_ID, "client_id": self.client_id, "secret": self.secret}
        options = {"server_url": self.issuer, "oauth_pkce_enabled": True}
        return {"openid_connect": {"APPS": [app | {"settings": options}]}}


def read_oidc(variables: Mapping[str, str]) -> Oidc | None:
    required = ("EVALWEB_OIDC_ISSUER", "EVALWEB_OIDC_CLIENT_ID", "EVALWEB_OIDC_CLIENT_SECRET")
    missing = [name for name in required if name not in variables]
    if len(missing) == len(required):
        return None
    if missing:
        raise InputError(f"OpenID Connect also needs {' and '.join(missing)}. Set all three, or none.")
    issuer, client_id, secret = (variables[name].strip() for name in required)
    if not _ISSUER.fullmatch(issuer):
        raise InputError("EVALWEB_OIDC_ISSUER must be the provider's https:// address.")
    role = variables.get("EVALWEB_OIDC_ROLE", "viewer").strip().lower()
    if role not in ("viewer", "member"):
        raise InputError("EVALWEB_OIDC_ROLE must be viewer or member. Make admins on the People page.")
    if not find_spec("allauth"):
        raise InputError(f"OpenID Connect needs the team extra: {extras.install_command('team')}")
    domains = re.findall(r"[^\s,;@]+", variables.get("EVALWEB_OIDC_DOMAINS", "").lower())
    issuer = issuer.removesuffix("/.well-known/openid-configuration").rstrip("/")
    return Oidc(issuer, client_id, secret, domains, role)
