import re

import pytest
from playwright.sync_api import expect

from evalweb.experiments import transitions
from evalweb.experiments.models import Experiment
from evalweb.traces.models import Trace
from tests.support.browser import watched_page
from tests.support.factories import import_demo_suite, make_experiment, make_suite, make_task

pytestmark = pytest.mark.slow

HTML = '</script></textarea>"><img src=x onerror=alert(1)><a href="/planted">x</a>'


def finish(experiment, task_name, number, outcome):
    """What a worker does when a trial ends."""
    with transitions.changing(experiment.batch_id) as current:
        trial = current.trials.filter(task_name=task_name, number=number)
        trial.update(status="finished", outcome=outcome, revision=current.revision)


def test_launch_from_the_form_watch_the_grid_fill_cancel_and_resume(page):
    import_demo_suite()
    page.goto("/")
    page.get_by_role("link", name="New run").click()
    page.get_by_label("Trials of each task").fill("30")
    page.get_by_label("Trials at a time").fill("1")
    page.get_by_text("Fewer tasks, retries and limits").click()
    page.get_by_label("Only these tasks").fill("fix-lost-cents")
    page.get_by_role("button", name="Review the run").click()
    page.get_by_role("button", name="Back").click()
    expect(page.get_by_label("Only these tasks")).to_have_value("fix-lost-cents")
    page.get_by_role("button", name="Review the run").click()
    page.get_by_label("Allow the agent to run shell commands").check()
    page.get_by_role("button", name="Start 30 trials").dblclick()

    graded = page.locator("#grid .square:is(.pass, .fail)")
    expect(page.locator("#grid .square")).to_have_count(30)
    expect(graded.nth(1)).to_be_visible(timeout=90_000)
    page.locator("#charts").scroll_into_view_if_needed()
    expect(page.locator("#chart-pass-k .point").first).to_be_visible()
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#standing")).to_have_text("cancelled")
    experiment = Experiment.objects.get()
    assert experiment.harness.options == {"allow_shell": True}
    done = experiment.trials.filter(outcome__in=["pass", "fail"]).count()
    expect(graded).to_have_count(done)
    expect(page.locator("#grid .square.cancelled")).to_have_count(30 - done)

    page.get_by_role("button", name="Resume").click()
    expect(graded.nth(done)).to_be_visible(timeout=90_000)
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#standing")).to_have_text("cancelled")
    graded.first.click()
    expect(page.locator("[data-step='1']")).to_be_visible()


def test_a_refresh_keeps_focus_scroll_and_a_half_typed_note(page):
    experiment = make_experiment({f"t{n:02}": "PRR" for n in range(30)})
    page.goto(experiment.get_absolute_url())
    note = page.get_by_label("Note")
    note.press_sequentially("Half a tho")

    finish(experiment, "t29", 2, "fail")
    expect(page.locator("#grid tbody th").first).to_have_text("t29")
    page.keyboard.type("ught")
    expect(note).to_have_value("Half a thought")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#note-status")).to_have_text("Saved")
    assert Experiment.objects.get().note == "Half a thought"

    square = page.get_by_label("t20, trial 1")
    square.focus()
    page.evaluate("scrollTo(0, 200)")
    finish(experiment, "t20", 2, "fail")
    expect(page.locator("#grid tbody th")).to_have_text(
        ["t20", "t29", *(f"t{n:02}" for n in range(29) if n != 20)]
    )
    expect(square).to_be_focused()
    assert page.evaluate("scrollY") == 200


def test_figures_and_chart_points_lead_to_their_trials(page):
    experiment = make_experiment({"steady": "PP", "flips": "PF", "unlucky": "PE"})
    page.goto(experiment.get_absolute_url())

    page.get_by_role("link", name="Flaky tasks").press("Enter")
    expect(page.locator("#grid tbody th")).to_have_text(["flips"])
    page.get_by_role("link", name="not counted as failures").click()
    expect(page.locator("#trials tbody th")).to_have_text(["unlucky #2"])
    expect(page).to_have_url(re.compile(r"\?trials=error$"))
    page.go_back()
    expect(page.locator("#grid tbody th")).to_have_text(["flips"])

    page.locator("#charts").scroll_into_view_if_needed()
    page.locator("#chart-spending .point").first.click(force=True)
    expect(page).to_have_url(experiment.trials.get(outcome="error").trace.get_absolute_url())


def test_the_list_filters_as_one_types_and_keeps_itself_current(page):
    make_experiment(note="baseline")
    make_experiment(note="short prompt")
    page.goto("/experiments/")
    notes = page.locator("tbody .note")

    page.get_by_label("Note").press_sequentially("prompt")
    expect(notes).to_have_text(["short prompt"])
    expect(page).to_have_url("/experiments/?note=prompt")
    make_experiment(note="long prompt")
    expect(notes).to_have_text(["long prompt", "short prompt"])
    expect(page.get_by_label("Note")).to_be_focused()


def test_the_overview_fills_by_itself_and_loads_no_plotly(page):
    page.goto("/")
    expect(page.get_by_text("Nothing has run yet")).to_be_visible()

    make_experiment({"a": "PR"})

    expect(page.locator("#active")).to_contain_text("running 1/2")
    assert page.evaluate("typeof Plotly") == "undefined"


def test_tasks_show_their_latest_trials_and_their_history_in_pages(page):
    for _ in range(16):
        make_experiment({"add-neg": "P", "other": "F"})
    page.goto("/tasks/")
    expect(page.locator(".square")).to_have_count(20)

    page.get_by_label("Name").fill("neg")
    expect(page.locator(".square")).to_have_count(10)
    page.get_by_role("link", name="add-neg", exact=True).click()
    expect(page.locator("#history .square")).to_have_count(15)
    page.get_by_role("button", name="Next").click()
    expect(page.locator("#history .square")).to_have_count(1)


def test_the_theme_follows_the_system_until_toggled_and_charts_follow_the_theme(page):
    page.emulate_media(color_scheme="dark")
    page.goto(
        make_experiment({f"t{n}": "PF" for n in range(30)}).get_absolute_url(), wait_until="networkidle"
    )
    expect(page.locator("script[src*=plotly]")).to_have_count(0)
    page.locator("#charts").scroll_into_view_if_needed()
    point = page.locator("#chart-classes .point")
    expect(point).to_have_css("fill", "rgb(138, 166, 255)")

    page.get_by_label("Switch between light and dark").press("Enter")
    expect(point).to_have_css("fill", "rgb(51, 88, 212)")
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "light")


def test_html_stays_text_and_no_page_overflows_a_phone(chromium, server):
    suite = make_suite(HTML, project=HTML)
    task = make_task(
        HTML, suite=suite, tags=[HTML], work_class=HTML, instruction=HTML, settings={"verifier": HTML}
    )
    fields = dict.fromkeys(["agent", "model", "branch", "launcher", "note"], HTML)
    experiment = make_experiment({HTML: "PFF"}, suite=suite, purpose="regression", **fields)
    experiment.trials.update(message=HTML)
    make_experiment({HTML: "R"}, suite=suite, **fields)
    Trace.objects.update(activity=HTML)
    url = experiment.get_absolute_url()
    last_to_load = {
        "/": "#attention",
        "/experiments/": "#list",
        url: "#chart-spending .point",
        f"{url}?trials=all": "#chart-classes .point",
        "/experiments/latest/": "#running code",
        "/tasks/": ".square",
        task.get_absolute_url(): "#history .square",
        "/runs/new/": ".choice",
    }

    with watched_page(chromium, server.url, viewport={"width": 390, "height": 800}) as page:
        page.goto(f"/?token={server.token}")
        expect(page).to_have_url("/")
        for path, selector in last_to_load.items():
            page.goto(path)
            page.evaluate("document.getElementById('charts')?.scrollIntoView()")
            expect(page.locator(selector).first).to_be_visible()
            expect(page.locator("main")).to_contain_text(HTML)
            expect(page.locator("main img, main a:text-is('x')")).to_have_count(0)
            assert page.evaluate("document.documentElement.scrollWidth") == 390, path


def test_a_page_says_when_the_server_is_away_and_catches_up_after(page, server):
    experiment = make_experiment({"a": "RR"})
    page.goto(experiment.get_absolute_url())

    server.stop()
    try:
        expect(page.locator("#offline")).to_be_visible()
        finish(experiment, "a", 1, "pass")
    finally:
        server.start()

    expect(page.locator("#grid .square.pass")).to_be_visible()
    expect(page.locator("#offline")).to_be_hidden()
    page.problems[:] = [problem for problem in page.problems if "net::ERR_" not in problem]
