"""Anthropic's Claude Code."""

from collections.abc import Mapping

from runners.agents.base import Agent, Package, Vendor
from runners.agents.stream_json import StreamJsonReader
from runners.agents.tool_rules import approved_tools, is_confined, mode_flag, tools_flag
from runners.agents.turn import Endpoint, Invocation, Permissions, Turn
from runners.bridge.protocols import ApiProtocol

_QUIET = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    # Its default of ten takes three minutes, even for a wrong key. The trial has retries of its own.
    "CLAUDE_CODE_MAX_RETRIES": "2",
    # A background task would keep the process alive long after its answer.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
}
_AWAY_FROM_VENDOR = {
    "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS": "1",
    "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",
    "ENABLE_TOOL_SEARCH": "false",
    # It assumes a million tokens of context for a model that it does not know.
    "CLAUDE_CODE_MAX_CONTEXT_TOKENS": "128000",
    "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "8192",
    # With so small a context it would list the user's skills without their descriptions.
    "SLASH_COMMAND_TOOL_CHAR_BUDGET": "30000",
}
_LIMITS = (
    *("CLAUDE_CODE_MAX_RETRIES", "CLAUDE_CODE_MAX_CONTEXT_TOKENS", "CLAUDE_CODE_MAX_OUTPUT_TOKENS"),
    *("MAX_THINKING_TOKENS", "API_TIMEOUT_MS"),
)
# Switches that send it to a cloud, with the variables that hold that cloud's login.
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": ("AWS_",),
    "CLAUDE_CODE_USE_VERTEX": ("GOOGLE_", "CLOUD_ML_REGION", "VERTEX_REGION_"),
    "CLAUDE_CODE_USE_FOUNDRY": ("AZURE_",),
}
_KEYS = ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN")


class ClaudeCode(Agent):
    name = "claude-code"
    executable = "claude"
    reader = StreamJsonReader
    package = Package("npm", "@anthropic-ai/claude-code", "2.1.358")
    protocols = (ApiProtocol.ANTHROPIC,)
    credentials = (*_CLOUDS, *_KEYS)
    credential_hint = (
        "Set ANTHROPIC_API_KEY. With a subscription, run `claude setup-token` "
        "and set CLAUDE_CODE_OAUTH_TOKEN to what it prints."
    )
    variable_prefixes = ("ANTHROPIC_", "CLAUDE_CODE_OAUTH_TOKEN", *_CLOUDS)
    setting_variables = _LIMITS
    takes = frozenset({"system_prompt", "allowed_tools"})
    permission_modes = ("default", "manual", "acceptEdits", "dontAsk", "plan", "auto", "bypassPermissions")
    resumes = True
    tells_version = True
    limits_turns = True
    self_priced_models = ("", "default", "haiku", "sonnet", "opus", "opusplan")
    home_skills = workspace_skills = ".claude/skills"

    def own_variables(self, host: Mapping[str, str]) -> dict[str, str]:
        clouds = tuple(
            prefix for switch, prefixes in _CLOUDS.items() if switch in host for prefix in prefixes
        )
        return super().own_variables(host) | {name: host[name] for name in host if name.startswith(clouds)}

    def vendor(self, model: str | None, host: Mapping[str, str]) -> Vendor | None:
        if (credential := self.credential_in(host, model)) in _CLOUDS:
            return None
        url = host.get("ANTHROPIC_BASE_URL", "https://api.anthropic.com")
        return Vendor(ApiProtocol.ANTHROPIC, url, credential, bearer=credential == "ANTHROPIC_AUTH_TOKEN")

    def invocation(self, turn: Turn, endpoint: Endpoint, own_variables: Mapping[str, str]) -> Invocation:
        arguments = ["-p", "--output-format", "stream-json", "--verbose", *_permission_arguments(turn)]
        arguments += ["--model", turn.model] if turn.model else []
        arguments += ["--resume", turn.resume] if turn.resume else []
        arguments += ["--max-turns", str(turn.max_turns)] if turn.max_turns else []
        if turn.options.system_prompt:
            arguments += ["--append-system-prompt", turn.options.system_prompt]
        env = dict(_QUIET)
        if turn.permissions is Permissions.UNATTENDED:
            # Root may bypass permissions only with this, so it is set only where it is true.
            env["IS_SANDBOX"] = "1"
        if endpoint.url:
            env["ANTHROPIC_BASE_URL"] = endpoint.origin
        if endpoint.key:
            subscription = endpoint.key.startswith("sk-ant-oat")
            env["CLAUDE_CODE_OAUTH_TOKEN" if subscription else "ANTHROPIC_API_KEY"] = endpoint.key
        if endpoint.bridged and not endpoint.at_vendor:
            env |= _AWAY_FROM_VENDOR
            # Anthropic's servers do that search; no other backend can.
            arguments += ["--disallowedTools", "WebSearch"]
        # It would take an instruction that begins with a path for one of its slash commands.
        prompt = f" {turn.prompt}" if turn.prompt.startswith("/") else turn.prompt
        return Invocation(
            [*arguments, *(turn.options.extra_args or [])], env | dict(own_variables), prompt.encode()
        )


def _permission_arguments(turn: Turn) -> list[str]:
    approved = approved_tools(turn)
    if is_confined(turn):
        # A rule for Edit covers every tool that writes; two slashes begin an absolute path.
        approved = [f"Edit(/{turn.places.workspace}/**)", *approved]
    arguments = [*tools_flag(turn), *mode_flag(turn, editing="dontAsk", unattended="bypassPermissions")]
    return arguments + (["--allowedTools", ",".join(approved)] if approved else [])
