"""The demo, the dashboard and the worker."""

from collections.abc import Callable
from typing import Annotated

import typer

from evalweb.cli.common import Json, Sandbox, Yes, command, print_json, say
from evalweb.cli.exporters import say_destinations
from evalweb.cli.runs import Trials

app = typer.Typer()

_THIS_MACHINE = "127.0.0.1"
Port = Annotated[int | None, typer.Option(metavar="N", help="Default: 8000, or the next free one.")]


@app.command(epilog="Example: evalweb demo --no-serve")
def demo(
    no_serve: Annotated[
        bool, typer.Option("--no-serve", help="Run it without a server, report, and exit.")
    ] = False,
    port: Port = None,
    trials: Trials = None,
    sandbox: Sandbox = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Watch a bundled suite run on a scripted model. It needs no key and costs nothing."""
    with command(as_json):
        from evalweb.cli.following import follow
        from evalweb.cli.report import dashboard_link
        from evalweb.demo.findings import follow_in_the_background, look_into
        from evalweb.demo.running import start_demo

        def tell(finding: str, page: str) -> None:
            say(finding)
            say(f"  {dashboard_link(page)}", style="dim")

        say("The demo's model is scripted. The agent's edits and the tests really run.")
        if no_serve:
            say("Validating its tasks first.", style="dim")
            say_destinations()
            experiment, hanging = start_demo(watched=False, trials=trials, sandbox=sandbox)
            status = follow([experiment], as_json=as_json)
            if status != 130:
                look_into(experiment, hanging, tell)
            raise typer.Exit(status)

        def start() -> None:
            experiment, hanging = start_demo(watched=True, trials=trials, sandbox=sandbox)
            follow_in_the_background(experiment, hanging, tell)

        _serve(port, as_json, then=start)


@app.command(epilog="Example: evalweb serve --port 8080")
def serve(
    port: Port = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. 0.0.0.0 lets other machines in.")
    ] = _THIS_MACHINE,
    yes: Yes = False,
    as_json: Json = False,
    processes: Annotated[
        int, typer.Option(metavar="N", min=1, max=64, help="Web processes that share the port.")
    ] = 1,
    inherited: Annotated[int | None, typer.Option("--socket", hidden=True)] = None,
) -> None:
    """Serve the dashboard, and print its sign-in link."""
    with command(as_json):
        _serve(port, as_json, host=host, processes=processes, inherited=inherited)


def _serve(
    port: int | None,
    as_json: bool,
    then: Callable[[], object] = lambda: None,
    host: str = _THIS_MACHINE,
    processes: int = 1,
    inherited: int | None = None,
) -> None:
    from evalweb import server
    from evalweb.core.address import is_loopback
    from evalweb.experiments.control import interrupt_own
    from evalweb.jobs.heartbeat import every
    from evalweb.jobs.registry import sweep
    from evalweb.verifiers.inspections import cancel_own

    def announce(base_url: str, token: str) -> None:
        link = f"{base_url}/?token={token}"
        if as_json:
            print_json({"url": link})
        else:
            print(f"Open {link}", flush=True)
        say("The link signs you in. Ctrl-C stops the server.", style="dim")
        if not is_loopback(base_url):
            say("Keep that link to yourself. `evalweb invite` makes one for a teammate.", style="dim")
            if base_url.startswith("http:"):
                say("Passwords and tokens cross the network unencrypted. Put a TLS proxy in front.")
        say_destinations()
        then()

    try:
        with every(2, sweep):
            if inherited is None:
                server.serve(host=host, port=port, on_ready=announce, processes=processes)
            else:
                server.serve_as_sibling(inherited, host)
    finally:
        cancel_own()
        interrupt_own()


@app.command(epilog="Example: EVALWEB_REDIS_URL=redis://localhost evalweb worker -c 4")
def worker(
    concurrency: Annotated[
        int, typer.Option("-c", "--concurrency", metavar="N", min=1, max=256, help="Trials at a time.")
    ] = 4,
    yes: Yes = False,
) -> None:
    """Run trials as a Celery worker. Needs EVALWEB_REDIS_URL."""
    with command(opening=False):
        from django.conf import settings

        from evalweb.core.startup import start
        from runners.failures import InputError

        if not settings.EVALWEB_REDIS_URL:
            raise InputError("A worker needs EVALWEB_REDIS_URL. Without it, `run` and `serve` use threads.")
        # One worker that was upgraded too early must not change the tables under everybody else.
        start(upgrade=False)
        from evalweb.jobs.broker import check_broker
        from evalweb.workers.running import run_worker

        check_broker()
        say(f"The worker is ready for {concurrency} trials at a time. Ctrl-C lets the running ones finish.")
        say_destinations(worker=True)
        run_worker(concurrency, say)
