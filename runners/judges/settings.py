"""Which judge is meant, and where its credentials are. None of it comes from the subject's settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from runners import config
from runners.agents import agent_names, get_agent, is_built_in
from runners.complaints import validated
from runners.failures import InputError
from runners.fields import AnyCase, Name, NoBoolean, Spec, Text, Variable
from runners.judges.rules import Rule
from runners.routes import SCRIPTED_MODEL, check_base_url
from runners.textfiles import parse_json, place, read_text, shown, typed_path

DEFAULT_PROVIDER, MOCK = "anthropic", "mock"
SDK_PROVIDERS = ("anthropic", "openai", "gateway")
DEFAULT_MODELS = {"anthropic": "claude-sonnet-5-5", "openai": "gpt-5.5", "codex": "gpt-5.5"}
JUDGE_PREFIXES = ("EVALWEB_JUDGE_", "BENCH_JUDGE_")
_PROVIDER, _MODEL, _URL = "EVALWEB_JUDGE_PROVIDER", "EVALWEB_JUDGE_MODEL", "EVALWEB_JUDGE_BASE_URL"
_KEY, _TOKEN = "EVALWEB_JUDGE_API_KEY", "EVALWEB_JUDGE_AUTH_TOKEN"


class JudgeSettings(Spec):
    """It holds no secret, so it can be stored."""

    provider: Annotated[Name, AnyCase] = DEFAULT_PROVIDER
    model: Name | None = None
    base_url: Text | None = None
    """Only one that was given outright. One from the variables is read where the judge runs."""
    api_key_env: Variable | None = None
    auth_token_env: Variable | None = None
    timeout_s: Annotated[float, Field(gt=0, le=3600), NoBoolean] = 300
    max_tokens: Annotated[int, Field(ge=1, le=1_000_000), NoBoolean] = 8192
    home: Text | None = None
    sandbox: Annotated[Literal["bubblewrap", "local"] | None, AnyCase] = None
    rules: list[Rule] = []

    @property
    def scripted(self) -> bool:
        return self.provider == MOCK

    @property
    def label(self) -> str:
        return "mock (scripted)" if self.scripted else " · ".join(filter(None, [self.provider, self.model]))

    def stored(self) -> dict[str, Any]:
        return {"provider": self.provider} | self.model_dump(exclude_defaults=True, by_alias=True)


@dataclass(frozen=True)
class Access:
    base_url: str | None = None
    key: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    names: tuple[str, ...] = ()
    """Of the variables that hold them."""


def provider_names() -> list[str]:
    return [*SDK_PROVIDERS, *agent_names()]


def default_provider(host: Mapping[str, str]) -> str:
    return _spelled(host.get(_PROVIDER, DEFAULT_PROVIDER))


def read_judge(given: str | None, host: Mapping[str, str], *, sandbox: str | None = None) -> JudgeSettings:
    """From `--judge`: JSON, a file of it, or a provider's name. Only for whoever sits at the machine."""
    text, source = (given or "").strip(), "--judge"
    if not text.startswith(("{", "[")) and text and not _is_provider(text):
        if not set(text) & set("./\\") and not Path(text[:200]).is_file():
            raise _unknown(text)
        path = typed_path(text).absolute()
        text, source = read_text(path).strip() or "null", shown(path)
    elif not text.startswith(("{", "[")):
        return choose_judge(host, provider=text, sandbox=sandbox)
    if not isinstance(fields := parse_json(text, source=source), dict):
        raise InputError(f'{source}: must hold one object, such as {{"provider": "claude-code"}}.')
    fields = {key: value for key, value in fields.items() if value is not None}
    for key in ("api_key_env", "auth_token_env"):
        # It is probably the key itself, which the usual complaint would quote and a team's server store.
        name = str(fields.get(key, "UNSET"))
        if not (name.isidentifier() and (name.isupper() or name in host)):
            raise InputError(f'{source}: "{key}" must be the name of the variable that holds the credential.')
    asked = validated(
        JudgeSettings, fields, lambda key: source if given == text else place(source, text, key)
    )
    return _completed(asked, host, sandbox)


def choose_judge(
    host: Mapping[str, str],
    *,
    provider: str | None = None,
    model: str | None = None,
    sandbox: str | None = None,
) -> JudgeSettings:
    """All that a form or a request may choose. What is left out comes from the variables."""
    fields = {name: value for name, value in (("provider", provider), ("model", model)) if value}
    return _completed(validated(JudgeSettings, fields, lambda _: "The judge"), host, sandbox)


def _completed(asked: JudgeSettings, host: Mapping[str, str], sandbox: str | None) -> JudgeSettings:
    named = asked.provider if "provider" in asked.model_fields_set else default_provider(host)
    if not _is_provider(named):
        raise _unknown(named)
    provider = _spelled(named)
    model = asked.model or _meant_for(provider, host).get(_MODEL, "").strip() or DEFAULT_MODELS.get(provider)
    if asked.rules and provider != MOCK:
        raise InputError(f'"rules" script the mock judge, and {provider} is a real one. Leave them out.')
    if asked.base_url:
        _checked_url(asked.base_url)
    unisolated = (sandbox or host.get("EVALWEB_SANDBOX", "")).strip().lower() == "local"
    is_program = provider not in (*SDK_PROVIDERS, MOCK)
    return asked.model_copy(
        update={
            "provider": provider,
            "model": SCRIPTED_MODEL if provider == MOCK else model,
            "home": asked.home and str(typed_path(asked.home).resolve()),
            "sandbox": asked.sandbox or ("local" if unisolated and is_program else None),
        }
    )


def _spelled(provider: str) -> str:
    name = provider.strip().lower()
    return get_agent(name).name if is_built_in(name) else name


def _is_provider(name: str) -> bool:
    name = name.strip().lower()
    return name in SDK_PROVIDERS or is_built_in(name) or name in agent_names()


def _unknown(name: str) -> InputError:
    return InputError(f'There is no judge "{name[:80]}". Choose from: {", ".join(provider_names())}.')


def _meant_for(provider: str, host: Mapping[str, str]) -> Mapping[str, str]:
    """The variables, unless they describe another provider, whose key this one must not get."""
    return host if _spelled(host.get(_PROVIDER, provider)) == provider else {}


def _checked_url(url: str) -> str:
    try:
        return check_base_url(url)
    except InputError as error:
        raise InputError(f"The judge: {str(error).replace('EVALWEB_API_KEY', _KEY)}") from None


def access_for(settings: JudgeSettings, host: Mapping[str, str]) -> Access:
    if settings.scripted:
        return Access()
    named = [name for name in (settings.api_key_env, settings.auth_token_env) if name]
    if unset := [name for name in named if name not in host]:
        raise InputError(f"The judge's credential is to come from {unset[0]}, which is not set here. Set it.")
    own = _meant_for(settings.provider, host)
    names = (settings.api_key_env, settings.auth_token_env) if named else (_KEY, _TOKEN)
    found = {name: host[name].strip() for name in names if name and name in (host if named else own)}
    if odd := [name for name, value in found.items() if not (value.isascii() and value.isprintable())]:
        raise InputError(f"{odd[0]} holds a line break or another character that no key has. Set it again.")
    url = settings.base_url or own.get(_URL)
    key, token = (found.get(name or "") for name in names)
    return Access(url and _checked_url(url), key, token, tuple(found))


def is_configured(host: Mapping[str, str]) -> bool:
    return any(name.startswith(JUDGE_PREFIXES) for name in host)


def judge_secrets(host: Mapping[str, str], settings: JudgeSettings | None = None) -> dict[str, str]:
    named = (settings.api_key_env, settings.auth_token_env) if settings else ()
    return {name: host[name].strip() for name in (_KEY, _TOKEN, *named) if name and name in host}


def not_set_up(settings: JudgeSettings, lacking: str, host: Mapping[str, str]) -> InputError:
    """`lacking` is "credential", "model" or "base URL"."""
    variable = {"credential": _KEY, "model": _MODEL, "base URL": _URL}[lacking]
    other = "" if _meant_for(settings.provider, host) else f" Those that are set are for {host[_PROVIDER]}."
    return InputError(
        f"The judge ({settings.provider}) has no {lacking}. It has settings of its own, and never borrows "
        f"those of the agent under test.{other} Set {variable}, or choose one of these:\n\n"
        "Claude Code, on a subscription:\n"
        f"  {_PROVIDER}=claude-code\n"
        f"  {_TOKEN}=<what `claude setup-token` prints>\n\n"
        "Any OpenAI-compatible endpoint:\n"
        f"  {_PROVIDER}=gateway\n"
        f"  {_URL}=https://host/v1\n"
        f"  {_MODEL}=<model>\n"
        f"  {_KEY}=<key>\n\n"
        f"Settings come from the shell and from {config.data_home() / '.env'}. "
        "To try it without a model, choose the judge `mock`."
    )
