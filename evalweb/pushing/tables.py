"""Which rows and fields travel. A test fails for any that is neither here nor left out with a reason."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from django.db.models import Field, Model
from pydantic import TypeAdapter

from evalweb.blobs.references import PLACES
from evalweb.catalog import models as catalog
from evalweb.catalog.specs import SuiteSpec, TaskSpec
from evalweb.experiments import models as runs
from evalweb.pushing.documents import Quarantined
from evalweb.skills.models import SkillRun
from evalweb.traces.models import Event, Trace
from evalweb.verifiers import models as verifiers
from runners.conversations.evidence import Finding
from runners.judges.settings import JudgeSettings
from runners.prices import Price

# In place of a blob that the sender has lost or pruned. No content has this digest.
ABSENT = "0" * 64

_SPENDING = (
    "input_tokens cached_input_tokens cache_write_tokens output_tokens cost_usd cost_estimated calls "
    "denied_calls"
)
_RECORDS = list[dict[str, Any]]
_A_PATH = "A path on the sender's disk, which the server would read or write on its own."
_A_BATCH = "The server makes a halted one, so that nothing starts."
_AN_IMPORT = "It would let a later import on the server write into the pusher's rows."


@dataclass(frozen=True, eq=False)
class Table:
    model: type[Model]
    # Names, parted by spaces. A foreign key travels as the sender's id, which the server translates.
    sent: str
    # What tells, on the server, that a row came before.
    identity: str = "id"
    left_out: Mapping[str, str] = field(default_factory=dict)
    # The types of JSON fields.
    shapes: Mapping[str, Any] = field(default_factory=dict)
    # Ids of other rows that lie inside JSON, by their places.
    inner_ids: Mapping[str, type[Model]] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return self.model._meta.label

    @cached_property
    def fields(self) -> "dict[str, Field[Any, Any]]":
        own = {each.name: each for each in self.model._meta.fields}
        return {name: own[name] for name in self.sent.split()}

    @cached_property
    def adapters(self) -> dict[str, TypeAdapter[Any]]:
        return {name: TypeAdapter(shape) for name, shape in self.shapes.items()}

    def change_blobs(self, values: dict[str, Any], change: Callable[[Any], Any]) -> None:
        for place in PLACES.get(self.label, ()):
            change_at(values, place.split("."), change)

    def blobs(self, values: dict[str, Any]) -> list[Any]:
        """Whatever stands where a blob is named, be it a digest or not."""
        found: list[Any] = []

        def note(digest: Any) -> Any:
            found.append(digest)
            return digest

        self.change_blobs(values, note)
        return found


def change_at(holder: Any, path: Sequence[str], change: Callable[[Any], Any]) -> None:
    """Replaces each value at the path, unless it is empty. `*` is every item."""
    keys = (
        list(holder) if isinstance(holder, dict) else range(len(holder)) if isinstance(holder, list) else []
    )
    for key in keys:
        if path[0] in ("*", str(key)) and holder[key] not in (None, ""):
            if path[1:]:
                change_at(holder[key], path[1:], change)
            else:
                holder[key] = change(holder[key])


# In the order in which they travel. Traces and events go ahead, in parcels of their own.
_TABLES = [
    Table(
        Trace,
        "id agent last_seq step_count activity source created_at ended_at purged_at pruned_at",
        left_out={"source_key": _AN_IMPORT, "private_to": "A private trace is never sent."},
    ),
    Table(Event, "trace seq step kind at mark data blob", shapes={"data": dict}),
    Table(catalog.Project, "name"),
    Table(
        catalog.Suite,
        "name settings",
        left_out={"folder": _A_PATH, "project": "It is the one project that is sent."},
        shapes={"settings": SuiteSpec},
    ),
    Table(
        catalog.Harness,
        "digest agent model options files variables agent_files created_at",
        shapes={"variables": list[str], "agent_files": dict[str, dict[str, str | bool]]},
    ),
    Table(catalog.HarnessName, "name harness", "name"),
    Table(
        catalog.Task,
        "id suite name status work_class current from_project own_files removed created_at",
        "name",
        left_out={"folder": _A_PATH, "origins": _A_PATH},
        shapes={"own_files": dict[str, str]},
    ),
    Table(catalog.Tag, "task name", "task name"),
    Table(
        catalog.TaskVersion,
        "task digest problem_digest grading_digest instruction settings start_tree hidden_tests "
        "build_context start_commit created_at",
        "task digest",
        shapes={"settings": TaskSpec},
    ),
    Table(catalog.Solution, "version tree created_at", "version tree"),
    Table(
        runs.Experiment,
        "id suite harness purpose k status stop_reason stop_message errors_in_a_row revision sandbox retries "
        "stop_after_infra trial_timeout_s max_turns max_cost_usd price auto_install install_timeout_s "
        "keep_workspaces actions_only seed launch matrix route protocol scripted_pace_s judge all_rubrics "
        "branch commit launcher note archived quarantined unvalidated imported_from created_at started_at "
        "finished_at",
        left_out={
            "batch": _A_BATCH,
            "base_url": "A resume on the server would send the server's key there.",
            "source_key": _AN_IMPORT,
        },
        shapes={
            "price": Price,
            "judge": JudgeSettings,
            "quarantined": dict[str, Quarantined],
            "unvalidated": dict[str, str],
        },
    ),
    Table(runs.Rerun, "experiment origin step hint patch prompt", "experiment"),
    Table(SkillRun, "experiment kind skill version description baseline", "experiment"),
    Table(
        runs.Trial,
        "id experiment task_name task version number status outcome code message revision attempt_count "
        f"retried trace changed_files findings duration_s rewards finished_at {_SPENDING}",
        shapes={
            "retried": list[str],
            "changed_files": list[str],
            "findings": _RECORDS,
            "rewards": dict[str, float],
        },
    ),
    Table(
        runs.Attempt,
        "trial number trace outcome code message exit_code answer loaded_skills turns ending answered patch "
        "changed_files replayable route sandbox limits variables start_commit permissions model session_id "
        f"cli_version evalweb_version started_at finished_at {_SPENDING}",
        "trial number",
        left_out={"folder": _A_PATH},
        shapes={"changed_files": list[str], "variables": list[str], "limits": dict[str, float | None]},
    ),
    Table(runs.Intervention, "trial kind by at why outcome", "trial kind at"),
    Table(
        runs.Review,
        "trial by scores reasons disposition note blind at",
        "trial by at",
        shapes={"scores": _RECORDS, "reasons": list[str]},
    ),
    Table(
        runs.Verdict,
        "attempt version outcome code message exit_code output tests findings duration_s created_at",
        "attempt created_at",
        shapes={"tests": _RECORDS, "findings": _RECORDS},
    ),
    Table(
        runs.Judgement,
        "attempt version purpose outcome problem ruling provider model prompt answer duration_s created_at "
        f"{_SPENDING}",
        "attempt created_at",
    ),
    Table(runs.ProbeFinding, "attempt finding created_at", "attempt created_at", shapes={"finding": Finding}),
    Table(
        runs.Snapshot,
        "attempt number step covers exact patch step_diff contents files file_count left_out flaw",
        "attempt number",
    ),
    Table(runs.StepVerdict, "attempt batch patch outcome code message", "attempt patch outcome"),
    Table(
        verifiers.Witness,
        "task name digest files command requirement removed by created_at",
        "task name digest",
        shapes={"files": dict[str, str]},
    ),
    Table(
        verifiers.Inspection,
        "id kind task version experiment options sandbox status message summary by created_at finished_at",
        left_out={"batch": _A_BATCH},
        inner_ids={
            "options.tasks.*.id": catalog.Task,
            "summary.tasks.*.id": catalog.Task,
            "options.witnesses.*": verifiers.Witness,
            "summary.witnesses.*.id": verifiers.Witness,
        },
    ),
    Table(
        verifiers.Observation,
        "inspection attempt version label params status result duration_s",
        "inspection label",
        inner_ids={
            "params.task": catalog.Task,
            "params.witness": verifiers.Witness,
            "result.judgement": runs.Judgement,
        },
    ),
    Table(
        verifiers.CrosscheckDecision,
        "observation right note near_miss by at",
        "observation at",
        left_out={"edit": "Edits stay; the versions that they made travel."},
    ),
]
TABLES = {table.model: table for table in _TABLES}
BY_LABEL = {table.label: table for table in _TABLES}
INSPECTION_KINDS = ("regrade", "audit", "crosscheck")

# Apps and models of which nothing travels.
LEFT_OUT = {
    "accounts": "People and their secrets belong to one store.",
    "authoring": "Captured sessions are private, and no part of an experiment.",
    "jobs": "A push starts nothing.",
    "pushing": "The server's own record of what came.",
    "triage": "The board is the team's. Pushed trials open its items as any others do.",
    "upkeep": "One store's own housekeeping.",
    "experiments.Announcement": "A push calls no hook.",
    "catalog.Quarantine": "The team's, which `run --server` reads.",
    "catalog.TaskEdit": "A patch for the sender's folder. The versions that it made travel.",
    "traces.Passage": "The server indexes the events itself.",
    "verifiers.Promotion": "It points to an edit. The promoted witnesses are in the task's version.",
}
