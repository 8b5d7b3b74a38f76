import pytest

from evalweb.experiments.consumers import MOST_RUNNING, TRIALS_PER_FRAME
from evalweb.experiments.models import Experiment, Trial
from tests.support.factories import make_experiment, make_trace
from tests.support.live_server import server, server_process
from tests.traces.samples import change, end_attempt, shell, start_attempt, write
from tests.traces.sockets import next_frame, open_socket

__all__ = ["server", "server_process"]
pytestmark = pytest.mark.slow


def frame_where(socket, wanted):
    while not wanted(frame := next_frame(socket)):
        pass
    return frame


def test_a_trial_is_followed_from_the_queue_to_its_outcome(server):
    experiment = make_experiment({"add-neg": ".."})
    trial = experiment.trials.get(number=2)
    names = {"task": "add-neg", "number": 2}

    with open_socket(server, f"experiments/{experiment.pk}/?after=0") as socket:
        assert next_frame(socket) == {"seq": 0, "status": "running", "trials": [], "running": []}
        writer = start_attempt(trial)
        started = frame_where(socket, lambda frame: frame["trials"])
        write(writer, shell("a", "pytest -q"))
        busy = frame_where(socket, lambda frame: frame["running"][0]["step"])
        end_attempt(trial, writer, "fail", "verifier.failed")
        done = frame_where(socket, lambda frame: frame["trials"])

    names["trace"] = trial.trace_id
    assert started["trials"] == [
        {"id": trial.pk, **names, "status": "running", "outcome": None, "code": None}
    ]
    assert (busy["seq"], busy["trials"]) == (1, [])
    assert busy["running"] == [{"trial": trial.pk, **names, "step": 1, "activity": "$ pytest -q"}]
    assert done["trials"] == [
        {"id": trial.pk, **names, "status": "finished", "outcome": "fail", "code": "verifier.failed"}
    ]
    assert (done["seq"], done["running"]) == (2, [])


def test_a_client_can_do_without_what_the_running_trials_are_doing(server):
    experiment = make_experiment({"add-neg": ".."})
    trial = experiment.trials.get(number=2)
    writer = start_attempt(trial)

    with open_socket(server, f"experiments/{experiment.pk}/?after=1&running=0") as socket:
        assert next_frame(socket) == {"seq": 1, "status": "running", "trials": [], "running": []}
        write(writer, shell("a", "pytest -q"))
        end_attempt(trial, writer, "fail", "verifier.failed")

        assert [each["outcome"] for each in next_frame(socket)["trials"]] == ["fail"]


@pytest.mark.parametrize(
    ("query", "numbers"), [("", [3, 1, 2]), ("?after=0", [1, 2]), ("?after=1", [2]), ("?after=2", [])]
)
def test_a_client_gets_what_changed_since_its_revision(server, query, numbers):
    experiment = make_experiment({"add-neg": "..."})
    for trial in experiment.trials.order_by("number")[:2]:
        change(trial, status="finished", outcome="cancelled")

    with open_socket(server, f"experiments/{experiment.pk}/{query}") as socket:
        frame = next_frame(socket)

    assert (frame["seq"], [trial["number"] for trial in frame["trials"]]) == (2, numbers)


def test_a_huge_change_is_split_and_a_reconnect_in_the_middle_misses_none(server):
    experiment, count = make_experiment(status="running"), 3 * TRIALS_PER_FRAME + 10
    trace = make_trace(shell("a", "😀" * 300))
    Trial.objects.bulk_create(
        Trial(
            experiment=experiment,
            task_name="\x01" * 200,
            number=n,
            revision=n // 250 + 1,
            status="running",
            trace=trace,
        )
        for n in range(count)
    )
    Experiment.objects.update(revision=4)

    seen, after = set(), 0
    while after < 4:
        with open_socket(server, f"experiments/{experiment.pk}/?after={after}") as socket:
            frame = next_frame(socket)
        seen |= {trial["number"] for trial in frame["trials"]}
        assert frame["seq"] > after
        assert len(frame["running"]) == MOST_RUNNING
        after = frame["seq"]

    assert seen == set(range(count))
