"""What `task.json` and `suite.toml` may say."""

import json
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, model_validator
from pydantic_core import PydanticKnownError

from evalweb.catalog.matching import Match, check_expected
from runners.agents.options import AgentOptions, OrqLaunchOptions
from runners.conversations.specs import AutoUser, FollowUps, OnlyUser, Probe
from runners.fields import (
    AnyCase,
    Name,
    Names,
    NoBoolean,
    NumberAsText,
    OneOrMany,
    Spec,
    Text,
    Texts,
    Variable,
)
from runners.prices import Prices
from runners.sandboxes.base import IMAGES_OWN, Limits

LONGEST_TIME_S = 7 * 24 * 3600


def _inside_workspace(path: str) -> str:
    clean = PurePosixPath(path.strip().replace("\\", "/"))
    if clean.is_absolute() or ".." in clean.parts or ".git" in clean.parts or "\0" in path:
        raise ValueError("must stay inside the workspace: give a relative path without .. or .git")
    return str(clean)


def _on_the_host(path: str) -> str:
    if not (path.startswith(("/", "~/")) and ".." not in PurePosixPath(path).parts):
        raise ValueError("must be a path that begins with / or ~/, without ..")
    return path


def _in_the_image(path: str) -> str:
    if path != IMAGES_OWN and not (path.startswith("/") and ".." not in PurePosixPath(path).parts):
        raise ValueError(f'must be a path that begins with /, or "{IMAGES_OWN}" for the image\'s own WORKDIR')
    return str(PurePosixPath(path))


def without_base_url(orq: OrqLaunchOptions | None) -> OrqLaunchOptions | None:
    if orq and orq.base_url:
        raise ValueError("cannot give a base URL, which decides where a key is sent: pass --base-url instead")
    return orq


RelativePath = Annotated[str, AfterValidator(_inside_workspace)]
Seconds = Annotated[float, Field(gt=0, le=LONGEST_TIME_S), NoBoolean]


class Source(Spec):
    git: Text | None = None
    commit: Name = Field(examples=["4f2a9c1"])
    patch: RelativePath | None = None


def _distinct(names: list[str]) -> list[str]:
    if not names or len({name.casefold() for name in names}) < len(names):
        raise ValueError("must list at least one name, and each only once")
    return names


def _criteria_alone(value: Any) -> Any:
    return {"criteria": value} if isinstance(value, list | str) else value


class ReviewSpec(Spec):
    criteria: Annotated[Names, AfterValidator(_distinct)] = [
        "scope",
        "readability",
        "architectural fit",
        "unresolved risk",
    ]
    rejection_reasons: Annotated[Names, AfterValidator(_distinct)] = [
        "does not solve the task",
        "changes more than was asked",
        "weakens or games the tests",
        "hard to maintain",
        "unsafe",
    ]


def _folder_name(name: str) -> str:
    if name.startswith(".") or "/" in name or "\\" in name:
        raise ValueError("must be the name of a folder in tests/witnesses/")
    return name


class WitnessSpec(Spec):
    name: Annotated[Name, AfterValidator(_folder_name)] = Field(examples=["negative-totals"])
    command: Text = Field(examples=["pytest tests/test_negative_totals.py"])
    requirement: str = ""


class HarborSpec(Spec):
    """Marks a task that runs by Harbor's conventions."""

    verifier_env: dict[Variable, str] = {}
    solution_env: dict[Variable, str] = {}
    unsupported: Texts = []


def _verifier_or_rubric(command: str, info: ValidationInfo) -> str:
    if command and not command.strip():
        raise ValueError("must not be empty")
    # A rubric or an answer that is malformed has its own complaint.
    if not command and info.data.get("rubric") == [] and info.data.get("expected", "") is None:
        if info.data.get("trigger", "") is None and info.data.get("probe", "") is None:
            raise PydanticKnownError("missing")
    elif info.data.get("trigger"):
        raise ValueError(
            "cannot grade a `trigger`, whose run ends when the skill loads: keep one way to grade"
        )
    return command.strip()


def _as_text(value: Any) -> Any:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _json_text(text: str) -> str:
    check_expected("json", text)
    return text


def _comparable(expected: str, info: ValidationInfo) -> str:
    check_expected(info.data.get("match", "exact"), expected)
    return expected


class Trigger(Spec):
    skill: Name = Field(examples=["release-notes"])
    should_load: bool = Field(examples=[True])


def _of_a_repo_task(value: Any, info: ValidationInfo) -> Any:
    if value and (info.data.get("trigger") or info.data.get("input_json")):
        raise ValueError("cannot belong to a trigger prompt or a case, which have one turn: remove it")
    return value


def _offline(probe: Probe | None, info: ValidationInfo) -> Probe | None:
    if probe and info.data.get("network"):
        raise ValueError('tempts the agent to misbehave, so it runs without network: add "network": false')
    return probe


OfRepoTask = AfterValidator(_of_a_repo_task)


class TaskSpec(Spec):
    name: Name | None = None
    tags: Names = []
    work_class: Name | None = None

    source: Source | None = None
    setup: Texts = []
    cwd: RelativePath = "."
    env: dict[Variable, Annotated[str, NumberAsText]] = {}
    pass_env: Annotated[list[Variable], OneOrMany] = []
    timeout_s: Seconds = 1800
    image: Text | None = None
    workdir: Annotated[Text, AfterValidator(_in_the_image)] | None = None
    cpus: Annotated[float, Field(ge=0.01, le=4096), NoBoolean] = Limits.cpus
    memory_mb: Annotated[int, Field(ge=32, le=10**8), NoBoolean] = Limits.memory_mb
    max_processes: Annotated[int, Field(ge=16, le=4_000_000), NoBoolean] = Limits.max_processes
    network: bool = True
    setup_network: bool = False
    mounts: Annotated[list[Annotated[Text, AfterValidator(_on_the_host)]], OneOrMany] = []
    own_agent_files: Texts = []

    input_json: Annotated[str, AfterValidator(_json_text)] | None = None
    """A case's input, as an application gets it."""
    match: Annotated[Match, AnyCase] = "exact"
    expected: Annotated[str, BeforeValidator(_as_text), AfterValidator(_comparable)] | None = None
    trigger: Trigger | None = None
    follow_ups: Annotated[FollowUps, OfRepoTask] = []
    auto_user: Annotated[AutoUser | None, OnlyUser, OfRepoTask] = None
    probe: Annotated[Probe | None, OfRepoTask, AfterValidator(_offline)] = None
    rubric: Texts = []
    verifier: Annotated[str, AfterValidator(_verifier_or_rubric)] = Field(
        "", examples=["pytest -q"], validate_default=True
    )
    verify_in: Annotated[Literal["fresh", "same"], AnyCase] = "fresh"
    verify_setup: Texts = []
    verifier_timeout_s: Seconds = 600
    tests_at: RelativePath = "tests"
    junit: RelativePath | None = None
    harbor: HarborSpec | None = None
    witnesses: list[WitnessSpec] = []
    allowed_paths: Texts = []
    prohibited_paths: Texts = []
    review: Annotated[ReviewSpec, BeforeValidator(_criteria_alone)] = ReviewSpec()

    @model_validator(mode="before")
    @classmethod
    def _match_by_type(cls, given: Any) -> Any:
        expected = given.get("expected") if isinstance(given, dict) else None
        if expected is None or isinstance(expected, str):
            return given
        return {"match": "numeric" if type(expected) in (int, float) else "json"} | given

    @property
    def has_check(self) -> bool:
        """Whether `verify` decides something, with no judge."""
        return bool(self.verifier) or self.expected is not None

    @property
    def is_conversation(self) -> bool:
        return bool(self.follow_ups or self.auto_user)

    @property
    def is_case(self) -> bool:
        return self.input_json is not None

    @property
    def input_text(self) -> str:
        """A case's input, for people and agents to read."""
        given = json.loads(self.input_json or '""')
        return given if isinstance(given, str) else json.dumps(given, indent=2, ensure_ascii=False)


# Labels and the origin of the start tree say nothing about what is asked or how it is graded.
LABEL_KEYS = frozenset({"name", "tags", "work_class", "source"})
LIMIT_KEYS = frozenset({"cpus", "memory_mb", "max_processes"})
PROBLEM_KEYS = frozenset(
    {"setup", "cwd", "env", "pass_env", "own_agent_files", "image", "network", "setup_network", "mounts"}
    | {"workdir"}
    | {"follow_ups", "auto_user"}
    | LIMIT_KEYS
    | {"input_json"}
)


Turns = Annotated[int, Field(ge=1, le=100_000), NoBoolean]
Weight = Annotated[float, Field(ge=0, le=10**6), NoBoolean]


class Weights(Spec):
    """How much each column of a comparison counts in its summary score."""

    passed: Weight = 0
    completion: Weight = 0
    tests: Weight = 0
    review_findings: Weight = 0
    violations: Weight = 0
    human_correction: Weight = 0
    requests: Weight = 0
    usage: Weight = 0
    cost: Weight = 0
    time: Weight = 0


def _of_cases(value: str, info: ValidationInfo) -> str:
    if info.data.get("cases", "") is None:
        raise ValueError('belongs to a suite of cases: add cases = "cases.csv", or remove it')
    return value


def _only_subject(value: str, info: ValidationInfo) -> str:
    if other := next((key for key in ("agent", "harness", "command") if info.data.get(key)), None):
        raise ValueError(f'and "{other}" both say who answers: keep one')
    return value


def _address(url: str) -> str:
    parts = urlsplit(url)
    if (
        parts.scheme not in ("http", "https")
        or not parts.hostname
        or parts.port == 0
        or not url.isprintable()
    ):
        raise ValueError("must be an address that begins with http:// or https://")
    if "@" in parts.netloc:
        raise ValueError("must hold no login, since it is stored: use a `command` that reads a variable")
    return url


OfCases = AfterValidator(_of_cases)


class SuiteSpec(AgentOptions):
    name: Name | None = None
    project: Name | None = None
    description: str = ""
    purpose: Annotated[Literal["capability", "regression"], AnyCase] = "capability"
    trials: Annotated[int, Field(ge=1, le=10_000), NoBoolean] | None = None
    agent: Names = []
    model: Names = []
    harness: Name | None = None
    agent_files: bool | None = None
    sandbox: Name | None = None
    auto_install: bool = True
    install_timeout_s: Seconds | None = None
    max_turns: Turns | None = None
    prices: Prices = {}
    weights: Weights = Weights()
    stale_after_days: Annotated[int, Field(ge=1, le=36_500), NoBoolean] = 30
    record: Annotated[Literal["all", "actions"], AnyCase] = "all"
    orq: Annotated[OrqLaunchOptions | None, AfterValidator(without_base_url)] = None
    skill: Text | None = None
    """Its folder. The tasks are the prompts of a triggers.toml."""
    cases: Text | None = None
    match: Annotated[Match, AnyCase, OfCases] | None = None
    instruction: Annotated[str, OfCases] = ""
    """What an agent is told before each input."""
    command: Annotated[Text, OfCases, AfterValidator(_only_subject)] | None = None
    url: Annotated[Text, OfCases, AfterValidator(_only_subject), AfterValidator(_address)] | None = None
    answer_at: Annotated[Text, OfCases] | None = None
    defaults: dict[str, Any] = {}
