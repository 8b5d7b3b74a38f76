"""Nous Research's Hermes Agent."""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from runners.agents.base import Agent, Package, Vendor
from runners.agents.hermes_reader import EVENTS, HOOKS, HermesReader
from runners.agents.hermes_tools import TOOLSETS, given_toolsets
from runners.agents.options import AgentOptions
from runners.agents.turn import Endpoint, Invocation, Permissions, Turn
from runners.bridge.protocols import ApiProtocol
from runners.failures import InputError

_VERSION = "0.19.0"
_KEY, _URL = "OPENROUTER_API_KEY", "OPENROUTER_BASE_URL"
_ENDPOINT_KEY = "HERMES_ENDPOINT_API_KEY"
_LOGIN_FILES = ("auth.json", ".env", ".anthropic_oauth.json")
# It has no word for "none", but this set is empty.
_NO_TOOLS = "context_engine"
# It runs these on a file that it has written, and they obey the repository's own settings.
_NO_LINTERS = "".join(f"{name}() {{ :; }}\n" for name in ("python", "node", "npx", "go", "rustfmt"))
# Nobody is there to answer a question, and a job or a sub-agent would report only after the turn has ended.
_UNUSABLE = ["clarify", "cronjob", "delegation"]
_QUIET = {
    # Anything that it would download, and model calls that no hook reports.
    "security": {"tirith_enabled": False, "allow_lazy_installs": False},
    "lsp": {"enabled": False},
    "model_catalog": {"enabled": False},
    "curator": {"enabled": False},
    "auxiliary": {"title_generation": {"enabled": False}},
    "memory": {"nudge_interval": 0},
    "display": {"show_reasoning": False, "inline_diffs": False, "tool_progress": "off"},
}


class Hermes(Agent):
    name = "hermes"
    executable = "hermes"
    reader = HermesReader
    package = Package("pip", "hermes-agent", _VERSION)
    protocols = (ApiProtocol.CHAT,)
    needs_model = True
    credentials = (_KEY,)
    credential_hint = f"Set {_KEY}, or give any Chat Completions endpoint with --base-url."
    variable_prefixes = ("OPENROUTER_", "HERMES_")
    setting_variables = ("HERMES_MAX_TOKENS",)
    takes = frozenset({"system_prompt", "allowed_tools"})
    permission_modes = ("manual", "smart", "off")
    resumes = True
    limits_turns = True
    home_skills = workspace_skills = ".hermes/skills"

    def own_variables(self, host: Mapping[str, str]) -> dict[str, str]:
        return {name: host[name] for name in (_KEY, _URL) if name in host}

    def vendor(self, model: str | None, host: Mapping[str, str]) -> Vendor | None:
        url = host.get(_URL, "https://openrouter.ai/api/v1")
        return Vendor(ApiProtocol.CHAT, url, self.credential_in(host, model), bearer=True)

    def check(self, options: AgentOptions, model: str | None, permissions: Permissions) -> list[str]:
        warnings = super().check(options, model, permissions)
        for name in options.allowed_tools or []:
            if name not in TOOLSETS:
                raise InputError(
                    f'{self.name} allows tools by the set, and has no set "{name}". '
                    f"Choose from: {', '.join(TOOLSETS)}."
                )
            if name not in (given_toolsets(options, permissions) or []):
                warnings.append(f"{self.name} gets no `{name}` tools without --allow-shell.")
        return warnings

    def invocation(self, turn: Turn, endpoint: Endpoint, own_variables: Mapping[str, str]) -> Invocation:
        places, options = turn.places, turn.options
        state = places.scratch / "hermes" if options.home else places.home / ".hermes"
        level = Permissions.DEFAULT if options.permission_mode else turn.permissions
        env = dict(own_variables) | {"HERMES_HOME": str(state)}
        env |= {_ENDPOINT_KEY if endpoint.url else _KEY: endpoint.key} if endpoint.key else {}
        env |= {"HERMES_EPHEMERAL_SYSTEM_PROMPT": options.system_prompt} if options.system_prompt else {}
        files = {
            state / "config.yaml": json.dumps(_config(turn, _model(turn, endpoint, env)), ensure_ascii=False),
            places.scratch / EVENTS: "",
            # A check for updates that never goes stale.
            state / ".update_check": json.dumps({"ts": 10**11, "behind": 0, "rev": None, "ver": _VERSION}),
        }
        if level in (Permissions.EDIT, Permissions.SHELL):
            env["HERMES_WRITE_SAFE_ROOT"] = str(places.workspace)
        if level is Permissions.EDIT:
            files[places.scratch / "hermes-no-linters.sh"] = _NO_LINTERS
            env["BASH_ENV"] = str(places.scratch / "hermes-no-linters.sh")

        arguments = ["chat", "--quiet", f"--query={turn.prompt}"]
        arguments += [f"--model={turn.model}"] if turn.model else []
        arguments += ["--resume", turn.resume] if turn.resume else []
        arguments += ["--max-turns", str(turn.max_turns)] if turn.max_turns else []
        arguments += ["--yolo"] if level in (Permissions.SHELL, Permissions.UNATTENDED) else []
        if (toolsets := given_toolsets(options, level)) is not None:
            arguments += ["--toolsets", ",".join(toolsets) or _NO_TOOLS]
        # With the user's HOME it runs on a folder of ours, which borrows only the login.
        borrowed = _LOGIN_FILES if options.home and not endpoint.bridged else ()
        links = {
            state / name: places.home / ".hermes" / name
            for name in borrowed
            if Path(options.home or "", ".hermes", name).is_file()
        }
        return Invocation([*arguments, *(options.extra_args or [])], env, files=files, links=links)


def _model(turn: Turn, endpoint: Endpoint, env: Mapping[str, str]) -> dict[str, object]:
    if not endpoint.url:
        return (
            _stored_provider(turn.options.home)
            if turn.options.home and _KEY not in env
            else {"provider": "openrouter"}
        )
    model: dict[str, object] = {
        "provider": "custom",
        "base_url": endpoint.versioned_url,
        "api_key": f"${{{_ENDPOINT_KEY if endpoint.key else _KEY}}}",
        # Or it would choose a protocol by the address.
        "api_mode": "chat_completions",
    }
    # It assumes more of an unknown model than most can give.
    return model if endpoint.at_vendor else model | {"context_length": 128_000, "max_tokens": 8192}


def _stored_provider(home: str) -> dict[str, object]:
    """The one that the user chose with `hermes model`. A key written into that file stays there."""
    import yaml

    try:
        chosen = dict(yaml.safe_load(Path(home, ".hermes/config.yaml").read_bytes())["model"])
    except (OSError, yaml.YAMLError, LookupError, TypeError, ValueError, RecursionError):
        chosen = {}
    names_its_key = re.fullmatch(r"\$\{\w+\}", str(chosen.get("api_key")))
    kept = ("provider", "base_url", "api_mode", *(["api_key"] if names_its_key else []))
    return {"provider": "auto"} | {name: str(chosen[name]) for name in kept if chosen.get(name)}


def _config(turn: Turn, model: dict[str, object]) -> dict[str, object]:
    # Hooks of parallel calls overlap, so `dd` gathers each line into a single write.
    append = '{ cat; echo; } | dd obs=16777216 2>/dev/null >> "$0"'
    hook = {"command": shlex.join(["/bin/sh", "-c", append, str(turn.places.scratch / EVENTS)])}
    mode = turn.options.permission_mode
    skills = [str(turn.places.workspace / ".hermes/skills")] if turn.options.home else []
    return _QUIET | {
        "model": model,
        "agent": {"api_max_retries": 2, "verify_on_stop": False, "disabled_toolsets": _UNUSABLE},
        "approvals": {"timeout": 1} | ({"mode": mode} if mode else {}),
        "skills": {"creation_nudge_interval": 0, "external_dirs": skills},
        "hooks_auto_accept": True,
        "hooks": {name: [hook] for name in HOOKS},
    }
