"""Every page, empty and full: no console error, no serious axe-core finding, no sideways scrolling."""

import re
import shutil
from urllib.parse import urlsplit

import pytest
from django.urls import resolve
from playwright.sync_api import expect

from evalweb.accounts.invitations import invite
from evalweb.accounts.tokens import create_token, owner
from evalweb.catalog.models import Harness, Task
from evalweb.core.errors import problem
from evalweb.experiments.models import Experiment, Trial
from evalweb.skills.models import SkillRun
from evalweb.traces.models import Trace
from evalweb.upkeep import databases, staging
from evalweb.verifiers.models import Inspection
from tests.accounts.routes import ROUTES
from tests.browser.looks import LAPTOP, Looker, axe_source
from tests.support.agent_homes import captured, home
from tests.support.browser import watched_page
from tests.support.factories import make_experiment, make_suite, make_task
from tests.upkeep import kept

__all__ = ["home"]
pytestmark = pytest.mark.slow

# Files, redirects, and parts that a page loads.
NOT_PAGES = [
    "/healthz",
    "/metrics",
    "/sign-in/oidc/",
    "/sign-in/oidc/callback/",
    "/harnesses/<digest>/experiments/",
    "/inspections/<inspection_id>/<observation_id>.patch",
    "/inspections/<inspection_id>/progress/",
    "/experiments/<experiment_id>/report/<format_name>/",
    "/judgements/<judgement_id>.txt",
    "/panels/latest-trials/",
    "/panels/tasks/<task_id>/history/",
    "/panels/traces/<trace_id>/comments/",
    "/panels/traces/<trace_id>/session/",
    "/tasks/<task_id>/diagnosis/",
    "/tasks/<task_id>/edits/<edit_id>.patch",
    "/tasks/<task_id>/export/",
    "/tasks/<task_id>/verifier/",
    "/tasks/<task_id>/verifier/audit/",
    "/tasks/<task_id>/verifier/crosscheck/",
    "/traces/<trace_id>/export.<kind>",
    "/traces/<trace_id>/find/",
    "/traces/<trace_id>/marks/",
    "/traces/<trace_id>/model-call/",
    "/traces/<trace_id>/panels/",
    "/traces/<trace_id>/patch",
    "/traces/<trace_id>/requests/<seq>.txt",
    "/traces/<trace_id>/spending/",
    "/traces/<trace_id>/steps/",
    "/traces/<trace_id>/steps/<step>/<part>.txt",
    "/traces/<trace_id>/steps/<step>/images/<index>",
    "/traces/<trace_id>/steps/<step>/output/",
    "/traces/<trace_id>/steps/<step>/workspace/",
    "/verdicts/<verdict_id>/output.txt",
]
GETS = [pattern for method, pattern in ROUTES if method == "GET" and not pattern.startswith("/api/")]
PAGES = [pattern for pattern in GETS if pattern not in NOT_PAGES]
# The others show one thing, so an empty store does not have them.
LISTS = [pattern for pattern in PAGES if "<" not in pattern and pattern != "/harness-diff/"]
SAME_WHEN_FULL = ("/sign-in/", "/traces/import/", "/workers/")


@pytest.fixture
def looker(chromium, server):
    axe = axe_source()
    with watched_page(chromium, server.url, viewport=LAPTOP, reduced_motion="reduce") as page:
        yield (looker := Looker(page, axe))
    assert not looker.findings, "\n".join(looker.findings)


def sign_in(page):
    page.request.get(f"/healthz?token={create_token(name='browser')}")


def fill(folder, data_folder, agent_home):
    """The first release's store, and what it lacks. Returns the addresses of its pages, by name."""
    store = kept.unpacked(kept.FIRST, folder / "kept").home
    staging.prepare(store)
    databases.load_from(store)
    shutil.copytree(store / "blobs", data_folder / "blobs", dirs_exist_ok=True)

    run, task = Experiment.objects.earliest("pk"), Task.objects.get(name="add")
    passed, failed = (run.trials.filter(outcome=each).earliest("pk") for each in ("pass", "fail"))
    imported = Trace.objects.get(agent="another-agent")
    same = {"suite": make_suite(), "matrix": "mtx_" + "0" * 20}
    a = make_experiment({"refund-in-another-currency": "PFE", "slugs": "FFP"}, model="small", **same)
    b = make_experiment({"refund-in-another-currency": "PPP", "slugs": "PFC"}, model="large", **same)
    running = make_experiment({"slugs": "PR."})
    SkillRun.objects.create(experiment=b, baseline=a, kind="help", skill="sums", version="0" * 64)
    session = captured(agent_home, "one", "Fix the refunds.", ("pytest", "1 failed", True), "No, not that.")
    usual = Harness.objects.get(agent="claude-code")
    return {
        "experiment": f"/experiments/{run.pk}/",
        "experiment running": f"/experiments/{running.pk}/?trials=all",
        "again": f"/experiments/{run.pk}/again/",
        "audits": f"/experiments/{run.pk}/audit/",
        "new regrade": f"/experiments/{run.pk}/regrade/",
        "comparison": f"/experiments/compare/?a={a.pk}&b={b.pk}",
        "matrix": f"/matrices/{a.matrix}/",
        "suite": f"/suites/{a.suite_id}/",
        "harness": "/harnesses/usual/",
        "harness diff": f"/harness-diff/?before={run.harness_id}&after={usual.pk}",
        **{each.kind: f"/inspections/{each.pk}/" for each in Inspection.objects.order_by("pk")},
        "join": urlsplit(invite(by=owner(), role="member").url).path,
        "review": f"/reviews/{passed.pk}/",
        "session": session.get_absolute_url(),
        "new task": f"/sessions/{session.pk}/new-task/",
        "skill": "/skills/sums/",
        "skill run": f"/skills/runs/{b.pk}/",
        "task": f"/tasks/{task.pk}/",
        "new audit": f"/tasks/{task.pk}/audit/",
        "task diff": f"/tasks/{task.pk}/diff/",
        "task edit": f"/tasks/{task.pk}/edit/",
        "trial passed": f"/trials/{passed.pk}/?tab=workspace",
        "trial failed": f"/trials/{failed.pk}/",
        "trial queued": f"/trials/{Trial.objects.get(status='queued').pk}/",
        "two traces": f"/traces/{passed.trace_id}/compare/{failed.trace_id}/",
        "purge": f"/traces/{imported.pk}/purge/",
        "rerun": f"/traces/{passed.trace_id}/steps/4/rerun/",
        "triage task": f"/triage/?task={task.pk}",
        "more trials": f"/triage/{task.pk}/more/",
    }


def name_of(address):
    return address.strip("/") or "overview"


def route_of(address):
    return "/" + re.sub(r"<\w+:", "<", resolve(urlsplit(address).path).route)


def test_every_page_of_an_empty_store(looker):
    looker.open("/sign-in/")
    looker.look("empty sign-in")
    sign_in(looker.page)
    for address in LISTS:
        if address != "/sign-in/":
            looker.open(address)
            looker.look(f"empty {name_of(address)}")

    # The narrowest windows in which the top bar holds nine entries, and ten.
    for width, entries in ((1000, 9), (1200, 10)):
        looker.page.set_viewport_size({"width": width, "height": 800})
        expect(looker.page.locator("#main-nav a:visible")).to_have_count(entries)
        assert looker.page.locator("#main-nav").evaluate("nav => nav.scrollWidth <= nav.clientWidth"), width


@pytest.mark.timeout(600)
def test_every_page_of_a_full_store(looker, tmp_path, settings, home):
    addresses = fill(tmp_path, settings.EVALWEB_HOME, home)
    named = set(map(route_of, addresses.values()))
    addresses |= {name_of(each): each for each in LISTS if each not in {*named, *SAME_WHEN_FULL}}
    assert {*map(route_of, addresses.values()), *SAME_WHEN_FULL} == set(PAGES), "Visit it, or name it above."
    assert set(NOT_PAGES) <= set(GETS)

    sign_in(looker.page)
    for name, address in addresses.items():
        looker.open(address)
        looker.look(f"full {name}")


def test_a_slow_or_refused_request_says_so_in_its_place(looker, rf):
    page, task = looker.page, make_task()
    history, held = page.locator("#history"), []
    sign_in(page)
    page.route("**/history/", lambda route: held.append(route))

    def answer(**response):
        while not held:
            page.evaluate("0")
        route = held.pop()
        route.fulfill(**response) if response else route.abort()

    page.goto(task.get_absolute_url())
    expect(history).to_contain_text("Loading…")
    expect(page.locator("#verifier")).not_to_contain_text("Loading…")
    looker.look("panel loading")

    answer()
    expect(history.get_by_role("alert")).to_contain_text("could not be loaded. The server does not answer.")
    expect(history).not_to_contain_text("Loading…")
    for status in (403, 404, 413, 429, 500):
        history.get_by_role("button", name="Try again").click()
        answer(status=status, body=problem(rf.get("/"), status, f"Reason <b>{status}</b>.").content)
        expect(history.get_by_role("alert")).to_contain_text(f". Reason <b>{status}</b>.")
    forget_failed_requests(page)
    looker.look("panel failed")

    page.unroute("**/history/")
    history.get_by_role("button", name="Try again").click()
    expect(history.get_by_role("alert")).to_have_count(0)
    expect(history.locator(".empty")).to_be_visible()

    looker.open("/nothing-here/", status=404)
    forget_failed_requests(page)
    looker.look("not found")

    looker.open(make_experiment({"a": "PF"}).get_absolute_url())
    page.context.clear_cookies()
    page.locator("#note textarea").fill("Too late.")
    page.locator("#note button").click()
    expect(page.locator("#note").get_by_role("alert")).to_contain_text("That was not done.")
    forget_failed_requests(page)


def forget_failed_requests(page):
    said = ("Failed to load resource", "htmx:", "Response Status Error Code")
    page.problems[:] = [each for each in page.problems if not each.startswith(said)]
