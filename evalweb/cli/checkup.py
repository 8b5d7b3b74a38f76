"""The doctor's findings in the terminal, for `doctor` and for `run --collect`."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from django.conf import settings
from rich.console import Console
from rich.table import Column
from rich.text import Text

from evalweb.cli.common import console, plain, print_json, say
from evalweb.cli.report import print_table, table
from evalweb.core.formats import count
from evalweb.experiments.needs import needs_of
from evalweb.experiments.options import RunOptions
from evalweb.experiments.planning import Plan
from evalweb.experiments.subject import agent_of, find_route
from evalweb.monitoring.checkup import check_team
from runners import config
from runners.agents import DEFAULT_AGENT, agent_names, get_agent
from runners.agents.options import AgentOptions
from runners.doctor.examination import check_judge, check_sandbox, examine, examine_without_a_model, failed
from runners.doctor.findings import Finding, Status, Subject
from runners.failures import InputError
from runners.routes import check_base_url
from runners.sandboxes import default_sandbox, get_sandbox, installs
from runners.textfiles import typed_path
from runners.turns import not_found

Findings = dict[str, list[Finding]]

_MARKS = {
    Status.OK: ("✓", "green"),
    Status.WARNING: ("!", "yellow"),
    Status.FAILED: ("✗", "red"),
    Status.SKIPPED: ("–", "dim"),
}


def doctor(options: RunOptions, model: str | None, *, as_json: bool) -> bool:
    """Returns whether all is well."""
    host = config.environment()
    asked = options.sandbox or host.get("EVALWEB_SANDBOX")
    sandbox = get_sandbox(asked) if asked else default_sandbox()
    of_sandbox = check_sandbox(sandbox)
    if options.base_url:
        check_base_url(options.base_url)
    home = options.home and str(typed_path(options.home).resolve())
    if home and not Path(home).is_dir():
        raise InputError(f"--home names {home}, which is not a folder. Give the HOME that holds the login.")
    given = AgentOptions(home=home, launcher=options.launcher)
    # A launcher starts only some agents.
    default = [host.get("EVALWEB_AGENT", DEFAULT_AGENT)] if options.launcher == "orq" else None
    named = options.agent or default
    agents = {agent.name: agent for agent in (get_agent(name, given) for name in named or agent_names())}

    def findings_of(name: str) -> list[Finding]:
        agent = agents[name]
        if not named and not agent.locate(installs.search_path(host.get("PATH"), agent)):
            return [Finding("binary", Status.SKIPPED, not_found(agent).message)]
        its_model = model or (host.get("EVALWEB_MODEL") if agent.inherits_settings else None)
        usable = get_sandbox("local") if failed([of_sandbox]) else sandbox
        ways = options.model_dump(include={"base_url", "protocol", "direct", "bridge"})
        return examine(Subject(agent, its_model, given, usable, host), **ways)

    say(f"Checking {count(len(agents), 'agent')}…", style="dim")
    with ThreadPoolExecutor(3) as pool:
        found = dict(zip(agents, pool.map(findings_of, agents), strict=True))
    of_judge, of_team = check_judge(host), check_team()
    failures = failed(
        finding for findings in ([of_sandbox, of_judge], of_team, *found.values()) for finding in findings
    )
    if as_json:
        of_machine = {"sandbox": asdict(of_sandbox), "judge": asdict(of_judge)}
        print_json(
            {
                "ok": not failures,
                **of_machine,
                "team": list(map(asdict, of_team)),
                "agents": _documents(found),
            }
        )
        return not failures
    _print({"this machine": [of_sandbox, of_judge], "team": of_team} | found, console())
    verdict = f"{count(len(failures), 'check')} failed." if failures else "No check failed."
    console().print(f"\n{verdict}", style="red" if failures else "green")
    say(f"Settings come from the shell and from {config.data_home() / '.env'}.", style="dim")
    return not failures


def check_plans(plans: list[Plan]) -> list[dict[str, Any]]:
    """Prints the checks that need no model, and raises InputError if one fails."""
    host, found = config.environment(), Findings()
    # A worker's CLIs and keys are not on this machine.
    for plan in [] if settings.EVALWEB_REDIS_URL else plans:
        if (harness := plan.harness).is_application:
            continue
        subject = Subject(
            agent_of(harness), plan.model or None, harness.agent_options, get_sandbox(plan.sandbox), host
        )
        if not subject.sandbox.uses_host_tools:
            needs = needs_of(next(iter(plan.versions.values())), host)
            subject = replace(subject, needs=needs, auto_install=plan.auto_install)
        findings = examine_without_a_model(subject, find_route(harness, plan.route, host))
        found[plan.agent] = list(dict.fromkeys([*found.get(plan.agent, []), *findings]))
    _print(found, console(stderr=True))
    if failures := failed(finding for findings in found.values() for finding in findings):
        raise InputError("\n".join(finding.message for finding in failures))
    return _documents(found)


def _documents(found: Findings) -> list[dict[str, Any]]:
    return [
        {"name": name, "ok": not failed(findings), "checks": list(map(asdict, findings))}
        for name, findings in found.items()
    ]


def _print(found: Findings, where: Console) -> None:
    rows = table(*(Column(no_wrap=True) for _ in range(3)), Column(overflow="fold"))
    rows.show_header = False
    for name, findings in found.items():
        for number, finding in enumerate(findings):
            mark, style = _MARKS[finding.status]
            message = Text(plain(finding.message), "" if finding.status is Status.OK else style)
            rows.add_row(
                Text("" if number else plain(name), "bold"), Text(mark, style), finding.check, message
            )
    print_table(rows, where)
