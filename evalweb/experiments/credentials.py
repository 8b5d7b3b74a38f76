from collections.abc import Mapping
from functools import cache, lru_cache
from pathlib import Path

from evalweb.catalog import contents, harbor
from evalweb.catalog.models import TaskVersion
from evalweb.core.faults import SECRET_NAME, passwords_in_urls
from evalweb.core.faults import redactor_of_machine as redactor_of_machine
from runners.exporter_keys import exporter_secrets
from runners.judges.settings import JudgeSettings, judge_secrets
from runners.redaction import Redactor, shapes_in, shapes_under
from runners.routes import Route


def redactor_for(
    version: TaskVersion,
    route: Route | None,
    host: Mapping[str, str],
    bridge_token: str = "",
    judge: JudgeSettings | None = None,
) -> Redactor:
    """Hides the credentials that the agent or the task's commands are given, the judge's and exporters'."""
    withheld = judge_secrets(host, judge) | exporter_secrets(host)
    return Redactor(
        withheld | forwarded_secrets(version, route, host) | {"bridge token": bridge_token},
        cache(lambda: _fixtures(contents.start_template(version).tree) | shapes_in(_own_words(version))),
    )


def _own_words(version: TaskVersion) -> list[str]:
    """What looks like a key in these is the task's own invention. To hide a decoy would hide the evidence."""
    probe = version.spec.probe
    return [version.all_asked, (probe and probe.decoy) or ""]


def forwarded_secrets(version: TaskVersion, route: Route | None, host: Mapping[str, str]) -> dict[str, str]:
    names = [*version.spec.pass_env, *harbor.from_host(version.spec)]
    forwarded = {name: host[name] for name in names if name in host}
    if route:
        forwarded |= route.own_variables
        if route.credential and route.key:
            forwarded[route.credential] = route.key
        forwarded |= {f"{name} of EVALWEB_HEADERS": value for name, value in route.headers.items()}
    declared = route.secret_names if route else ()
    secrets = {
        name: value for name, value in forwarded.items() if name in declared or SECRET_NAME.search(name)
    }
    return secrets | passwords_in_urls(forwarded)


@lru_cache(maxsize=64)
def _fixtures(start_tree: Path) -> frozenset[str]:
    return shapes_under(start_tree)
