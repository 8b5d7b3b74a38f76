"""Snapshots and their verdicts, as the API and the page's script get them."""

from typing import Literal

from ninja import Field, Schema

from evalweb.experiments import step_verifying
from evalweb.experiments.models import Attempt
from evalweb.experiments.time_travel import why_pruned
from evalweb.experiments.trial_documents import Judged
from evalweb.jobs.holdups import Holdup, holdups
from runners.failures import Outcome


class SnapshotDetail(Schema):
    number: int
    step: int = Field(description="0 for the tree after setup")
    covers: list[int] = Field(description="The steps whose work it may show")
    exact: bool = Field(description="False if the agent was at work, so that later steps may have got in")
    file_count: int
    flaw: str | None = Field(description="Why it cannot be verified or rerun")
    verdict: Judged | None = Field(description="Its outcome is null until the verifier has run")
    turn: Literal["passes", "fails"] | None = Field(description="The verifier changes its mind here")


class Timeline(Schema):
    snapshots: list[SnapshotDetail]
    verified: int
    to_verify: int
    refusal: str | None = Field(description="Why the steps cannot be verified")
    holdups: list[Holdup] = Field([], description="Why the verifier's runs wait")


def timeline(attempt: Attempt) -> Timeline:
    verdicts, snapshots, before = step_verifying.latest_verdicts(attempt), [], ""
    for row in attempt.snapshots.defer("files", "left_out"):
        verdict = None if row.flaw else verdicts.get(row.patch)
        turn: Literal["passes", "fails"] | None = None
        if verdict and verdict.outcome in (Outcome.PASS, Outcome.FAIL):
            if before not in ("", verdict.outcome):
                turn = "passes" if verdict.outcome == Outcome.PASS else "fails"
            before = verdict.outcome
        snapshots.append(
            SnapshotDetail(
                number=row.number,
                step=row.step,
                covers=row.covers,
                exact=row.exact,
                file_count=row.file_count,
                flaw=row.flaw or why_pruned(attempt) or None,
                verdict=Judged.from_orm(verdict) if verdict else None,
                turn=turn,
            )
        )
    waiting = next((verdict.batch for verdict in verdicts.values() if not verdict.outcome), None)
    return Timeline(
        holdups=holdups([waiting])[waiting.pk] if waiting else [],
        snapshots=snapshots,
        verified=sum(bool(verdict.outcome) for verdict in verdicts.values()),
        to_verify=len(verdicts),
        refusal=step_verifying.why_not(attempt) or None,
    )
