"""What must hold after the drill. Each check is a function of the evidence, and yields what is wrong."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

LOST = "worker.lost"


class Attempt(NamedTuple):
    id: int
    trial: str
    task: str
    outcome: str
    code: str
    files: list[str]
    verdicts: int
    trace: str
    last_seq: int
    events: int


class Start(NamedTuple):
    """An agent that came to the gate."""

    task: str
    file: str


class Hit(NamedTuple):
    """A fault, and the attempt that was running when it came."""

    fault: str
    attempt: int
    survives: bool


@dataclass
class Evidence:
    planned: int
    exit_status: int
    """Of the command that followed the run."""
    outcomes: dict[str, str]
    """By trial."""
    attempts: list[Attempt]
    starts: list[Start]
    hits: list[Hit]
    limit: int
    peak: int
    processes_left: list[str]
    seqs_seen: dict[str, list[int]]
    """By trace."""
    outcomes_seen: list[tuple[str, str]]
    logs: dict[str, str]


def one_verdict_each(evidence: Evidence) -> Iterator[str]:
    if len(evidence.outcomes) != evidence.planned:
        yield f"{evidence.planned} trials were planned, and {len(evidence.outcomes)} are stored"
    if evidence.exit_status:
        yield f"the run exited with {evidence.exit_status}"
    verdicts = Counter[str]()
    for attempt in evidence.attempts:
        verdicts[attempt.trial] += attempt.verdicts
    for trial, outcome in evidence.outcomes.items():
        # The scripted agent always solves its task, so anything else is a fault's doing.
        if (outcome, verdicts[trial]) != ("pass", 1):
            yield f"{trial} ended as {outcome or 'nothing'}, with {verdicts[trial]} verdicts"


def attempts_on_record(evidence: Evidence) -> Iterator[str]:
    starts, nameless = set(evidence.starts), Counter[str]()
    for attempt in evidence.attempts:
        if not attempt.outcome:
            yield f"attempt {attempt.id} was never closed"
        if not attempt.files and attempt.code == LOST:
            nameless[attempt.task] += 1
        elif (start := Start(attempt.task, " ".join(attempt.files))) in starts:
            starts.remove(start)
        else:
            yield f"attempt {attempt.id} ({attempt.code or attempt.outcome}) is of no agent that started"
    # An attempt that was lost may have no patch to tell its agent by. It may also have had no agent yet.
    for task, count in (Counter(start.task for start in starts) - nameless).items():
        yield f"{count} agents of {task} started, and have no attempt on record"


def faults_hit_work(evidence: Evidence) -> Iterator[str]:
    attempts = {attempt.id: attempt for attempt in evidence.attempts}
    if not evidence.hits:
        yield "there was no fault"
    for hit in evidence.hits:
        attempt, due = attempts.get(hit.attempt), "pass" if hit.survives else LOST
        if not attempt or due not in (attempt.outcome, attempt.code):
            ended = attempt and (attempt.code or attempt.outcome)
            yield f"{hit.fault}: attempt {hit.attempt} had to end as {due}, not as {ended}"


def limit_held(evidence: Evidence) -> Iterator[str]:
    if evidence.peak != evidence.limit:
        yield f"at most {evidence.peak} agents ran at once, and the limit is {evidence.limit}"


def no_process_left(evidence: Evidence) -> Iterator[str]:
    yield from (f"still running: {process}" for process in evidence.processes_left)


def sockets_saw_all_once(evidence: Evidence) -> Iterator[str]:
    for attempt in evidence.attempts:
        whole = list(range(1, attempt.last_seq + 1))
        if attempt.events != attempt.last_seq:
            yield f"{attempt.trace} counts {attempt.last_seq} events, and holds {attempt.events}"
        if (seen := evidence.seqs_seen.get(attempt.trace, whole)) != whole:
            yield f"{attempt.trace} has the events 1 to {attempt.last_seq}, and its client got {seen}"
    told = defaultdict(list)
    for trial, outcome in evidence.outcomes_seen:
        told[trial].append(outcome)
    for trial, outcome in evidence.outcomes.items():
        if told[trial] != [outcome]:
            yield f"{trial} ended as {outcome}, and the experiment's client was told {told[trial]}"


def no_traceback(evidence: Evidence) -> Iterator[str]:
    for name, log in evidence.logs.items():
        if (at := log.find("Traceback")) >= 0:
            yield f"{name} printed:\n{log[max(0, at - 200) : at + 4000]}"


CHECKS: dict[str, Callable[[Evidence], Iterator[str]]] = {
    "Every trial has exactly one verdict": one_verdict_each,
    "Every agent that started is an attempt on record": attempts_on_record,
    "Each fault hit an attempt, and lost it only if it had to": faults_hit_work,
    "The concurrency limit was reached and held": limit_held,
    "No agent process is left": no_process_left,
    "No websocket client has a gap or a duplicate": sockets_saw_all_once,
    "No process printed a traceback": no_traceback,
}


def problems(evidence: Evidence) -> dict[str, list[str]]:
    return {claim: list(check(evidence)) for claim, check in CHECKS.items()}
