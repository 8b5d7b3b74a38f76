"""Each check of the fault drill can fail."""

from dataclasses import replace

import pytest

from benchmarks.faults import checks
from benchmarks.faults.checks import Attempt, Evidence, Hit, Start

LOST = Attempt(1, "trial", "task", "error", "worker.lost", [], 0, "first", 2, 2)
PASSED = Attempt(2, "trial", "task", "pass", "", ["work-1"], 1, "second", 3, 3)
SOUND = Evidence(
    planned=1,
    exit_status=0,
    outcomes={"trial": "pass"},
    attempts=[LOST, PASSED],
    starts=[Start("task", "work-0"), Start("task", "work-1")],
    hits=[Hit("kill", 1, survives=False), Hit("restart", 2, survives=True)],
    limit=2,
    peak=2,
    processes_left=[],
    seqs_seen={"second": [1, 2, 3]},
    outcomes_seen=[("trial", "pass")],
    logs={"worker": "warning: The database cannot be used."},
)


@pytest.mark.parametrize(
    ("check", "damage"),
    [
        (checks.one_verdict_each, {"planned": 2}),
        (checks.one_verdict_each, {"exit_status": 3}),
        (checks.one_verdict_each, {"outcomes": {"trial": ""}}),
        (checks.one_verdict_each, {"attempts": [LOST._replace(verdicts=1), PASSED]}),
        (checks.one_verdict_each, {"attempts": [LOST, PASSED._replace(verdicts=0)]}),
        (checks.attempts_on_record, {"attempts": [PASSED]}),
        (checks.attempts_on_record, {"attempts": [LOST, PASSED, PASSED]}),
        (checks.attempts_on_record, {"attempts": [LOST._replace(outcome=""), PASSED]}),
        (checks.faults_hit_work, {"hits": []}),
        (checks.faults_hit_work, {"hits": [Hit("restart", 1, survives=True)]}),
        (checks.faults_hit_work, {"hits": [Hit("kill", 2, survives=False)]}),
        (checks.limit_held, {"peak": 3}),
        (checks.limit_held, {"peak": 1}),
        (checks.no_process_left, {"processes_left": ["7 sleep"]}),
        (checks.sockets_saw_all_once, {"seqs_seen": {"second": [1, 3]}}),
        (checks.sockets_saw_all_once, {"seqs_seen": {"second": [1, 2, 2, 3]}}),
        (checks.sockets_saw_all_once, {"attempts": [LOST._replace(events=1), PASSED]}),
        (checks.sockets_saw_all_once, {"outcomes_seen": []}),
        (checks.sockets_saw_all_once, {"outcomes_seen": [("trial", "pass")] * 2}),
        (checks.no_traceback, {"logs": {"worker": "Traceback (most recent call last):"}}),
    ],
)
def test_a_check_passes_sound_evidence_and_fails_damaged(check, damage):
    assert check in checks.CHECKS.values()
    assert not list(check(SOUND))
    assert list(check(replace(SOUND, **damage)))
