"""What holds for every page: headers, error pages, and bad addresses."""

from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone
from django.utils.html import strip_tags

from evalweb.core.assets import script_hash
from evalweb.core.templatetags.formats import ago, with_code
from tests.support.factories import make_experiment, signed_in_client

JUNK = ["\0", "é\U0001f600%_'\"<", "-1", "9" * 30, "9" * 5000, "nan", " "]
PAGE_FILTERS = (
    "page version task tasks order trials sort measure suite suites status tag name note commit archived"
)


@pytest.mark.parametrize("path", ["/", "/nowhere/", "/api/v1/experiments", "/static/favicon.svg"])
def test_every_answer_carries_a_strict_policy(db, path):
    policy = signed_in_client().get(path)["Content-Security-Policy"].split("; ")

    scripts = f"script-src 'self' {script_hash('js/theme.js')}"
    assert {"default-src 'none'", scripts, "frame-ancestors 'none'"} <= set(policy)


def test_an_unknown_id_is_a_404_that_names_it(db):
    client = signed_in_client()

    page, answer = client.get("/experiments/exp_zz/"), client.get("/api/v1/experiments/exp_zz")

    assert (page.status_code, answer.status_code) == (404, 404)
    assert "No experiment has the id &quot;exp_zz&quot;" in page.text
    assert answer.json()["detail"].startswith('No experiment has the id "exp_zz"')


def test_another_host_name_is_refused(db):
    assert signed_in_client().get("/", headers={"Host": "other.invalid"}).status_code == 400


def test_a_crash_shows_a_page_and_no_traceback(transactional_db):
    client = signed_in_client(raise_request_exception=False)

    def broken(*args):
        raise RuntimeError("the inner detail")

    with connection.execute_wrapper(broken):
        response = client.get("/")

    assert response.status_code == 500
    assert "Something broke" in response.text
    assert "inner detail" not in response.text


@pytest.mark.slow
@pytest.mark.parametrize("junk", JUNK, ids=range(len(JUNK)))
def test_junk_in_a_pages_query_never_crashes(db, junk):
    experiment = make_experiment({"add-neg": "PF"})
    trial = experiment.trials.first()
    task = trial.task.get_absolute_url()
    pages = ["/experiments/", experiment.get_absolute_url(), "/tasks/", task, f"/panels{task}history/"]
    pages += ["/panels/latest-trials/", "/runs/new/"]
    client = signed_in_client()

    statuses = {client.get(path, {name: junk}).status_code for path in pages for name in PAGE_FILTERS.split()}

    assert statuses <= {200, 400, 404, 422}


def test_a_bad_filter_is_named(db):
    response = signed_in_client().get("/experiments/?archived=perhaps")

    assert response.status_code == 400
    assert "&quot;archived&quot; in the address is not valid" in response.text


@pytest.mark.parametrize(
    ("minutes", "words"), [(-1, "just now"), (6, "6 min ago"), (61, "1 hour ago"), (3 * 1440, "3 days ago")]
)
def test_moments_are_told_from_now(minutes, words):
    assert strip_tags(ago(timezone.now() - timedelta(minutes=minutes))) == words


def test_commands_in_a_message_become_code_and_the_rest_stays_text():
    assert with_code("<b> `a <i>`") == "&lt;b&gt; <code>a &lt;i&gt;</code>"
