"""What the two ends of a push tell each other."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from runners.failures import InputError

# Goes up when rows of the last one can no longer be read. A new field with a default needs none.
FORMAT = 1
MOST_OFFERED = 400
SAME_VERSION = "Install the same version of evalweb on both, and push again."

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
TraceId = Annotated[str, Field(pattern=r"^trc_[0-9a-z]{20}$")]
ExperimentId = Annotated[str, Field(pattern=r"^exp_[0-9a-z]{20}$")]
Count = Annotated[int, Field(ge=0, lt=2**31)]


class Conflict(InputError):
    """The push is well formed, but would change what is not the pusher's to change. 409."""


class Again(InputError):
    """Something that was sent before is not here, so the push has to start over. 410."""


class Welcome(BaseModel):
    format: int
    version: str
    user: str


class Announcement(BaseModel):
    experiment: ExperimentId
    fingerprint: Digest


class Reception(BaseModel):
    unchanged: bool = Field(description="The server has all of it already")


class Offer(BaseModel):
    blobs: list[Digest] = Field([], max_length=MOST_OFFERED)
    traces: dict[TraceId, Count] = Field({}, max_length=MOST_OFFERED, description="How many events each has")


class Wanted(BaseModel):
    blobs: list[str]
    traces: dict[str, int] = Field(description="How many events of each are here already")


class Landed(BaseModel):
    change: Literal["added", "updated", "unchanged"]
    notes: list[str] = Field([], description="What the server kept as it was, and why")


class Quarantined(BaseModel):
    reason: str
    until: str


class Baseline(BaseModel):
    id: str
    branch: str
    commit: str
    created_at: datetime
    pass_at_1: float | None


class Standing(BaseModel):
    """What a team's server knows that a run of one suite should."""

    quarantines: dict[str, Quarantined] = Field(description="Those in force, by the task's name")
    baseline: Baseline | None = Field(description="The main branch's last result")
