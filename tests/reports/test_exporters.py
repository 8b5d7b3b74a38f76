"""Finished trials, as a local receiver decodes them."""

import base64
import json
import sys
import time

import pytest

from evalweb.experiments import launch, planning, selection
from evalweb.experiments.options import RunOptions
from evalweb.reports.exporters import encoding, sending, spans, transport
from evalweb.reports.exporters.destinations import merged, read_destinations
from runners.events import Action, Message, ModelCall, ToolCall, ToolOutput, ToolResult, Usage
from tests.support.factories import import_demo_suite, make_experiment, make_trial, signed_in_client
from tests.support.otlp import receiving, receiving_grpc
from tests.support.suites import eventually, write_suite

LANGFUSE, LANGSMITH, OTLP = "/api/public/otel/v1/traces", "/otel/v1/traces", "/v1/traces"
ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
KEYS = {
    "LANGFUSE_PUBLIC_KEY": "pk-lf-dummy-public",
    "LANGFUSE_SECRET_KEY": "sk-lf-dummy-secret",
    "LANGSMITH_API_KEY": "lsv2-dummy-smith",
    "OTEL_EXPORTER_OTLP_HEADERS": "X-Auth=Bearer%20dummy-of-collector, x-team=billing",
}
SECRETS = ["sk-lf-dummy-secret", "lsv2-dummy-smith", "dummy-of-collector"]


def all_three(url):
    places = dict.fromkeys(("LANGFUSE_HOST", "LANGSMITH_ENDPOINT", ENDPOINT), url)
    return KEYS | places | {"LANGSMITH_TRACING": "true", "LANGSMITH_PROJECT": "my evals"}


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setattr(sending, "_lanes", {})
    monkeypatch.setattr(sending, "_warned", set())
    monkeypatch.setattr(transport, "TIMEOUT_S", 120)
    monkeypatch.setattr(transport, "PAUSES_S", (0, 0))
    with receiving() as receiver:
        yield receiver
        receiver.answering.set()
        drain()


@pytest.fixture
def set_variables(monkeypatch):
    return lambda variables: [monkeypatch.setenv(name, value) for name, value in variables.items()]


def drain():
    eventually(lambda: not any(lane.unsent for lane in sending._lanes.values()))


def export(trial):
    sending.on_trial_finished(trial, trial.experiment)
    drain()


def named(found, start):
    return [span for span in found if span.name.startswith(start)]


def warnings(caplog):
    return [record.getMessage() for record in caplog.records if record.name == sending.__name__]


def test_keys_of_the_env_file_do_not_go_to_another_address_in_the_shell():
    def sent(saved, shell):
        return [(each.url, dict(each.headers)) for each in read_destinations(merged(saved, shell))[0]]

    address, ours, theirs = "OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1", "http://127.0.0.1:2"
    key = {"OTEL_EXPORTER_OTLP_HEADERS": "x-key=saved"}
    assert sent({address: ours, **key}, {address: theirs}) == [(f"{theirs}/v1/traces", {})]
    for saved in (key, {address: f"{ours}/", **key}):
        assert sent(saved, {address: ours}) == [(f"{ours}/v1/traces", {"x-key": "saved"})]
    shell = {"LANGFUSE_HOST": theirs, "LANGFUSE_PUBLIC_KEY": "pk", "LANGFUSE_SECRET_KEY": "sk"}
    assert sent({"LANGFUSE_BASE_URL": ours}, shell)[0][0].startswith(theirs)
    assert sent({"LANGFUSE_BASE_URL": ours, "LANGFUSE_TRACING_ENABLED": "false"}, shell) == []


def test_the_usual_variables_choose_the_destinations():
    def urls(**host):
        found, problems = read_destinations(host)
        assert not problems
        return [each.url for each in found]

    langfuse = {"LANGFUSE_PUBLIC_KEY": "pk", "LANGFUSE_SECRET_KEY": "sk"}
    smith = {"LANGCHAIN_API_KEY": "key", "LANGCHAIN_TRACING_V2": "True"}
    assert urls() == urls(**all_three("http://here"), EVALWEB_EXPORT="OFF") == []
    assert urls(**langfuse, **smith) == [
        f"https://cloud.langfuse.com{LANGFUSE}",
        f"https://api.smith.langchain.com{LANGSMITH}",
    ]
    own_switches = {
        "LANGFUSE_TRACING_ENABLED": "False",
        "LANGSMITH_TRACING": "false",
        "OTEL_SDK_DISABLED": "true",
    }
    assert urls(**all_three("http://here") | own_switches) == []
    for given in ("http://here/api", "http://here/api/v1/", "http://here/api/v1/otel"):
        assert urls(**smith, LANGSMITH_ENDPOINT=given) == [f"http://here/api/v1{LANGSMITH}"]
    twice = {"LANGFUSE_BASE_URL": "http://here/", ENDPOINT: "http://here/api/public/otel"}
    assert urls(**langfuse, **twice) == [f"http://here{LANGFUSE}"]
    assert urls(**{ENDPOINT: "http://a", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://b/in"}) == [
        "http://b/in"
    ]
    [private], _ = read_destinations({ENDPOINT: "https://me:secret@here:4318/?key=secret"})
    assert str(private) == "OTLP at https://here:4318/v1/traces"

    for host, fix in [
        ({"LANGFUSE_SECRET_KEY": "secret"}, "set both LANGFUSE_PUBLIC_KEY"),
        ({"LANGSMITH_API_KEY": "secret"}, "LANGSMITH_TRACING=true"),
        ({ENDPOINT: "here:4318"}, f"{ENDPOINT} is not a URL"),
        ({ENDPOINT: "http://here:port"}, f"{ENDPOINT} is not a URL"),
        ({ENDPOINT: "http://here", "OTEL_EXPORTER_OTLP_PROTOCOL": "udp"}, "must be http/protobuf"),
        ({ENDPOINT: "http://here", "OTEL_EXPORTER_OTLP_HEADERS": "Authorization: secret"}, "name=value"),
        ({ENDPOINT: "http://here", "EVALWEB_EXPORT": "never"}, "must be on or off"),
    ]:
        found, [problem] = read_destinations(host)
        assert not found and fix in problem and "secret" not in problem


@pytest.mark.slow
def test_a_run_reaches_all_three_with_their_own_paths_and_headers_before_it_exits(evalweb, receiver):
    write_suite(evalweb.folder)
    (evalweb.home / ".env").write_text("".join(f'{k}="{v}"\n' for k, v in all_three(receiver.url).items()))
    arguments = ("run", "-y", "-k", "1", "-a", "mock", "--allow-shell", "--json")

    done = evalweb(*arguments)

    assert f"sent to Langfuse at {receiver.url}{LANGFUSE} and LangSmith at" in done.stderr
    [trial] = json.loads(done.stdout)["experiments"][0]["tasks"][0]["trials"]
    expected = {
        LANGFUSE: {
            "Authorization": "Basic " + base64.b64encode(b"pk-lf-dummy-public:sk-lf-dummy-secret").decode(),
            "x-langfuse-ingestion-version": "4",
        },
        LANGSMITH: {"x-api-key": "lsv2-dummy-smith", "Langsmith-Project": "my evals"},
        OTLP: {"X-Auth": "Bearer dummy-of-collector", "x-team": "billing"},
    }
    every_header = [name for headers in expected.values() for name in headers]
    for path, headers in expected.items():
        [request] = receiver.at(path)
        assert {name: request.headers[name] for name in every_header if name in request.headers} == headers
        root, *others = request.spans
        assert (root.attributes["evalweb.trial"], root.attributes["evalweb.verdict"]) == (trial["id"], "pass")
        assert all(span.attributes["evalweb.scripted"] for span in request.spans)
        assert all(
            span.parent == root.id and root.start <= span.start <= span.end <= root.end for span in others
        )
        actions = [span.attributes["evalweb.action"] for span in named(others, "execute_tool")]
        assert actions == ["read", "edit", "shell", "verifier"]
        tokens = [span.attributes["gen_ai.usage.input_tokens"] for span in named(others, "chat")]
        assert (
            len(tokens) == 4
            and sum(tokens) == root.attributes["evalweb.input_tokens"] == trial["usage"]["input_tokens"]
        )
    assert receiver.spans(LANGFUSE)[0].attributes["langfuse.trace.tags"] == ["evalweb", "pass", "scripted"]
    assert receiver.spans(LANGSMITH)[0].attributes["langsmith.trace.name"] == "calc/add (scripted)"


@pytest.mark.slow
def test_spans_have_real_times_and_stable_ids_and_count_the_cost_once(
    transactional_db, receiver, set_variables
):
    set_variables(all_three(receiver.url))
    at, used = time.time() - 60, Usage(input_tokens=4500, cached_input_tokens=3000, output_tokens=500)
    call = {"protocol": "anthropic", "model": "m", "total_s": 2}
    events = [
        Message(at=at, role="user", text="Fix it, ünïcode."),
        ModelCall(at=at + 2, id="a", status=429, **call),
        ModelCall(
            at=at + 5, id="b", status=200, usage=used, response={"text": "On it.", "finish": "done"}, **call
        ),
        ToolCall(at=at + 6, call_id="1", name="Task", action=Action.DELEGATE),
        ToolCall(at=at + 7, call_id="2", parent="1", name="Bash", input={"command": "echo lsv2-dummy-smith"}),
        ToolOutput(at=at + 8, call_id="2", text="first "),
        ToolResult(at=at + 9, call_id="2", output="last", exit_code=1),
        ModelCall(at=at + 12, id="c", status=200, usage=used, **call),
    ]
    experiment = make_experiment(agent="claude-code", model="m", route="bridge")
    trial = make_trial(experiment, state="fail", events=events, message="2 tests failed.")

    export(trial)

    root, refused, first, task, bash, second = sent = receiver.spans()
    assert (root.name, first.name, bash.name) == ("invoke_agent claude-code", "chat m", "execute_tool Bash")
    assert [first.start - at, first.end - at, bash.start - at, bash.end - at] == pytest.approx(
        [3, 5, 7, 9], abs=1e-3
    )
    assert (root.parent, task.parent, bash.parent) == ("", root.id, task.id)
    errors = [span.attributes["error.type"] for span in sent if span.failed]
    assert errors == ["429", "unfinished", "tool_error"]
    assert (root.attributes["evalweb.code"], root.attributes["evalweb.cost_usd"]) == ("verifier.failed", 0.05)
    assert list(root.events["gen_ai.evaluation.result"].values()) == ["verdict", "fail", 0, "2 tests failed."]
    assert json.loads(root.attributes["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "Fix it, ünïcode."}]}
    ]
    assert json.loads(bash.attributes[spans.ARGUMENTS]) == {"command": "echo [redacted LANGSMITH_API_KEY]"}
    assert bash.attributes[spans.RESULT] == "first last"
    assert [span.attributes.get("gen_ai.usage.cost") for span in sent] == [
        None,
        None,
        0.025,
        None,
        None,
        0.025,
    ]
    assert not refused.attributes["evalweb.scripted"] and second.attributes["evalweb.cost_estimated"]
    generation, llm = receiver.spans(LANGFUSE)[2].attributes, receiver.spans(LANGSMITH)[2].attributes
    assert (generation["langfuse.observation.type"], llm["langsmith.span.kind"]) == ("generation", "llm")
    assert sum(json.loads(generation["langfuse.observation.usage_details"]).values()) == 5000
    assert json.loads(llm["langsmith.usage_metadata"])["total_cost"] == 0.025

    export(trial)
    assert receiver.at(OTLP)[0].body == receiver.at(OTLP)[1].body

    receiver.requests.clear()
    export(make_trial(experiment, trial.task, number=2, state="error", cost_usd=None))
    root, summed = receiver.spans()
    assert root.failed and root.trace != bash.trace
    assert list(root.events["gen_ai.evaluation.result"].values()) == ["verdict", "error"]
    assert (summed.name, summed.attributes["gen_ai.usage.input_tokens"]) == ("chat m (calls summed)", 9000)
    assert len(receiver.requests) == 3 and not any(b"cost" in request.body for request in receiver.requests)


@pytest.mark.slow
def test_a_huge_trial_is_bounded_and_keeps_its_verifier_and_its_totals(
    transactional_db, receiver, set_variables, monkeypatch
):
    set_variables({ENDPOINT: receiver.url})
    monkeypatch.setattr(spans, "MOST_SPANS", 20)
    monkeypatch.setattr(spans, "TEXT_PER_TRIAL", 40_000)
    monkeypatch.setattr(encoding, "REQUEST_BYTES", 20_000)
    events = []
    for number in map(str, range(30)):
        events += [
            ModelCall(id=number, protocol="chat", status=200, usage=Usage(input_tokens=300)),
            ToolCall(call_id=number, name="Write", input={"content": "word " * 2000}),
            ToolResult(call_id=number, output="line\n" * 2000),
        ]

    export(make_trial(events=[*events, ToolCall(call_id="v", name="verifier", action=Action.VERIFIER)]))

    sent, sizes = receiver.spans(), [len(request.body) for request in receiver.requests]
    assert len(sent) == 23 and sent[0].attributes["evalweb.spans_left_out"] == 40
    assert max(sizes) < 20_000 and 40_000 < sum(sizes) < 60_000
    assert "shortened" in json.loads(sent[2].attributes[spans.ARGUMENTS])
    assert named(sent, "execute_tool verifier")
    assert sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in sent) == 9000
    assert sum(span.attributes.get("gen_ai.usage.cost", 0) for span in sent) == pytest.approx(0.05)


@pytest.mark.slow
def test_otlp_also_goes_as_gzipped_json_and_over_grpc(transactional_db, receiver, set_variables):
    trial, prefix = make_trial(), "OTEL_EXPORTER_OTLP_"
    set_variables({ENDPOINT: receiver.url, f"{prefix}PROTOCOL": "http/json", f"{prefix}COMPRESSION": "gzip"})
    export(trial)
    with receiving_grpc() as (address, received):
        set_variables({ENDPOINT: address, f"{prefix}PROTOCOL": "grpc", f"{prefix}INSECURE": "true"})
        set_variables({f"{prefix}HEADERS": "X-Team=billing"})
        export(trial)

    [(metadata, (root, chat))], [request] = received, receiver.requests
    assert metadata["x-team"] == "billing" and request.headers["content-encoding"] == "gzip"
    as_json = request.spans[1]
    assert (as_json["traceId"], as_json["spanId"], as_json["parentSpanId"]) == (root.trace, chat.id, root.id)


def test_keys_reach_no_agent_and_no_span_and_actions_only_sends_no_content(
    run, claude, receiver, set_variables, tmp_path
):
    set_variables(all_three(receiver.url))
    claude.does(f"""
        (notes / "env").write_text(json.dumps(dict(os.environ)))
        say("private words"); call("cat private-file", "private output " + " ".join({SECRETS!r}))
        fix(); finish("private answer")
    """)
    suite, options = write_suite(tmp_path, pass_env=list(KEYS)), RunOptions()
    [warning] = launch.check(planning.plan(selection.choose_suites([str(suite)], options), options))[-1:]
    assert "no exporter's key is forwarded" in warning

    trial = run(suite).trials.get()
    eventually(lambda: len(receiver.requests) == 3)

    assert not KEYS.keys() & json.loads((claude.notes / "env").read_text()).keys()
    stored = json.dumps([row.data for row in trial.trace.events.all()]).encode()
    for body in [stored, *(request.body for request in receiver.requests)]:
        assert b"private output [redacted LANGFUSE_SECRET_KEY]" in body and b"Fix add" in body
        assert not any(secret.encode() in body for secret in SECRETS)
    assert named(receiver.spans(), "chat")[0].attributes["gen_ai.usage.cost"] == 0.25

    receiver.requests.clear()
    run(write_suite(tmp_path, "quiet", toml='record = "actions"'))
    eventually(lambda: len(receiver.requests) == 3)
    assert named(receiver.spans(), "execute_tool Bash")[0].attributes["evalweb.subject"] == "cat"
    assert not any(b"private" in request.body or b"Fix add" in request.body for request in receiver.requests)


def test_a_hanging_exporter_holds_up_neither_the_trials_nor_the_exit(
    run, claude, receiver, set_variables, tmp_path, monkeypatch, caplog
):
    set_variables({ENDPOINT: receiver.url})
    monkeypatch.setattr(sending, "FLUSH_S", 0.05)
    receiver.answering.clear()

    experiment = run(write_suite(tmp_path), trials=2, concurrency=1)
    eventually(lambda: receiver.requests and sum(lane.unsent for lane in sending._lanes.values()) == 2)
    sending.flush()

    assert [trial.outcome for trial in experiment.trials.all()] == ["pass", "pass"]
    [warning] = warnings(caplog)
    assert "too slow, so 2 trials may not have reached it" in warning


@pytest.mark.slow
def test_a_busy_service_is_tried_again_and_each_trouble_warns_once(
    transactional_db, receiver, set_variables, monkeypatch, caplog
):
    trial = make_trial()
    set_variables({ENDPOINT: receiver.url, "EVALWEB_EXPORT": "off"})
    export(trial)
    assert not receiver.requests

    set_variables({"EVALWEB_EXPORT": "on"})
    receiver.statuses = [503, 429, 200, 401, 500]
    export(trial)
    assert len(receiver.requests) == 3 and not warnings(caplog)
    export(trial)
    export(trial)
    assert warnings(caplog) == [
        f"warning: Trials could not be sent to OTLP at {receiver.url}{OTLP} "
        "(it answered 401; check its keys). Their results stand."
    ]

    monkeypatch.setitem(sys.modules, sending._ENCODER, None)
    export(trial)
    export(trial)
    [_, missing] = warnings(caplog)
    assert len(receiver.requests) == 5 and "opentelemetry-sdk" in missing


@pytest.mark.slow
@pytest.mark.django_db
def test_the_dashboard_says_where_trials_go_before_it_starts_them(receiver, set_variables):
    client, form = signed_in_client(), {"suites": import_demo_suite().pk, "agent": "mock", "limit": 1}
    page = client.post("/runs/new/", form).text
    assert "Confirm the run" in page
    assert "Finished trials are sent" not in page

    set_variables({ENDPOINT: receiver.url})

    assert f"Finished trials are sent to OTLP at {receiver.url}" in client.post("/runs/new/", form).text
