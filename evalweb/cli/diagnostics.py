"""Finding out why an agent does not work, and the bridge on its own."""

from typing import Annotated

import typer

from evalweb.cli import agent_flags as flags
from evalweb.cli.common import Json, Sandbox, Yes, command, plain, print_json, say

app = typer.Typer()


@app.command(epilog="Example: evalweb doctor -a codex --base-url http://localhost:8080/v1 --model qwen3")
def doctor(
    agent: Annotated[
        list[str] | None, flags.agent_option("Default: all that are installed. Repeatable.")
    ] = None,
    model: flags.Model = None,
    base_url: flags.BaseUrl = None,
    protocol: flags.Protocol = None,
    direct: flags.Direct = False,
    bridge: flags.Bridge = False,
    launcher: flags.Launcher = None,
    home: flags.Home = None,
    sandbox: Sandbox = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Check each agent's binary, version, credentials, endpoint and sandbox, and say how to fix them.

    It asks the endpoint for a token or so, and exits 1 when a check fails.
    """
    with command(as_json):
        from evalweb.cli import checkup
        from evalweb.experiments.options import RunOptions

        ways = {"base_url": base_url, "protocol": protocol, "direct": direct, "bridge": bridge}
        options = RunOptions.checked(agent=agent, launcher=launcher, home=home, sandbox=sandbox, **ways)
        healthy = checkup.doctor(options, model, as_json=as_json)
    raise typer.Exit(0 if healthy else 1)


@app.command(epilog="Example: evalweb bridge --port 4000 --base-url http://localhost:8080/v1 --model qwen3")
def bridge(
    port: Annotated[int, typer.Option(metavar="N", help="On 127.0.0.1. Default: any free one.")] = 0,
    base_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The backend. Default: EVALWEB_BASE_URL.")
    ] = None,
    model: flags.Model = None,
    protocol: flags.Protocol = None,
    token: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="The key that clients must send. Default: a random one."),
    ] = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Serve one model in the Anthropic, OpenAI and Gemini protocols. Its key is EVALWEB_API_KEY."""
    with command(as_json):
        from runners import config
        from runners.agents import get_agent
        from runners.bridge.backends import http_backend
        from runners.bridge.pointing import how_to_point
        from runners.bridge.standalone import serve
        from runners.failures import InputError
        from runners.routes import RouteChoice, RouteKind, resolve_route

        host = config.environment()
        if not (base_url := base_url or host.get("EVALWEB_BASE_URL")):
            raise InputError("The bridge needs a backend. Add --base-url URL, or set EVALWEB_BASE_URL.")
        if not (model := (model or host.get("EVALWEB_MODEL", "")).strip()):
            raise InputError("The bridge needs a model to ask for. Add --model NAME, or set EVALWEB_MODEL.")
        spoken = (protocol or host.get("EVALWEB_PROTOCOL", "chat")).strip().lower()
        # The bridge's key and headers are the same whichever agent calls it.
        route = resolve_route(get_agent("mock"), RouteChoice(RouteKind.BRIDGE, base_url), model, host)
        backend = http_backend(spoken, base_url, route.key, headers=route.headers)

        def announce(url: str, token: str) -> None:
            agents = how_to_point(url, token, model, spoken)
            if as_json:
                print_json({"url": url, "token": token, "model": model, "agents": agents})
            else:
                steps = "".join(f"\n\n{name}\n  " + how.replace("\n", "\n  ") for name, how in agents.items())
                print(plain(f"URL    {url}\nToken  {token}{steps}\n"), flush=True)
            credential = route.credential or "no credential"
            say(
                f"Calls go to {model} at {base_url}, with {credential}. Ctrl-C stops the bridge.", style="dim"
            )

        serve(backend, model=model, port=port, token=token, on_ready=announce)
