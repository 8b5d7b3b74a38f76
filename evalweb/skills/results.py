"""What a skill run found. The commands, the pages and the API all give this."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, Field

from evalweb.experiments.models import Experiment, Judgement, Trial
from evalweb.reports.comparison import CompareOptions, Comparison, compare
from evalweb.skills.models import SkillRun
from evalweb.stats import triggers
from evalweb.stats.triggers import Interval, Loads
from runners.failures import Outcome


class RubricGrade(BaseModel):
    criterion: str
    met: bool
    reason: str


class SkillTrial(BaseModel):
    trial: str
    number: int
    state: str = Field(description="queued, running, or the outcome")
    code: str
    loaded: bool | None = Field(description="Null unless the trial passed or failed")
    others: list[str] = Field(description="The other skills that it loaded")
    rubric: list[RubricGrade] = []

    @property
    def met(self) -> int:
        return sum(grade.met for grade in self.rubric)

    @property
    def words(self) -> str:
        if self.loaded is None:
            return f"{self.state} ({self.code})" if self.code else self.state
        return f"{self.state}, {'loaded' if self.loaded else 'not loaded'}"


class SkillRow(BaseModel):
    task: str
    prompt: str
    should_load: bool | None = Field(description="Null for a task that is no trigger prompt")
    runs: list[SkillTrial]
    loaded: int = 0
    graded: int = 0
    errors: int = 0
    taken_by: dict[str, int] = Field({}, description="Siblings that were loaded in its place, and how often")

    @property
    def loads(self) -> Loads:
        return Loads(bool(self.should_load), self.loaded, self.graded - self.loaded, self.errors)


class Arm(BaseModel):
    experiment: str
    agent: str
    model: str | None
    scripted: bool
    status: str
    harness: str
    version: str | None = Field(description="Null without the skill")
    description: str
    siblings: list[str]
    scores: triggers.Scores | None = None
    f1_interval: Interval | None = Field(None, description="95%, by drawing the prompts again")
    rows: list[SkillRow]

    @property
    def loaded(self) -> int:
        return sum(row.loaded for row in self.rows)

    @property
    def graded(self) -> int:
        return sum(row.graded for row in self.rows)

    @property
    def errors(self) -> int:
        return sum(row.errors for row in self.rows)


class SkillReport(BaseModel):
    id: str
    kind: SkillRun.Kind
    skill: str
    suite: str
    created_at: datetime
    active: bool
    arms: list[Arm] = Field(description="One, or A and B. For `help`, without the skill and with it")
    comparison: Comparison | None = Field(description="For prompts, a pass is a run that got it right")
    f1_difference: float | None = Field(None, description="B minus A, over the paired prompts")
    f1_difference_interval: Interval | None = None

    @property
    def sides(self) -> list[tuple[str, Arm]]:
        names = ["Without", "With"] if self.kind == SkillRun.Kind.HELP else ["A", "B"]
        return list(zip(names, self.arms, strict=True)) if self.comparison else [("", self.arms[0])]

    @property
    def grid(self) -> list[tuple[SkillRow, ...]]:
        """The arms were launched on the same tasks."""
        return list(zip(*(arm.rows for arm in self.arms), strict=True))


def report_of(run: SkillRun) -> SkillReport:
    experiments = run.experiments
    rows = rows_of({each.pk: run.skill for each in experiments}, rubrics=True)
    arms = [_arm(each, run, rows[each.pk]) for each in experiments]
    report = SkillReport(
        id=run.pk,
        kind=SkillRun.Kind(run.kind),
        skill=run.skill,
        suite=run.experiment.suite.name,
        created_at=run.experiment.created_at,
        active=any(each.active for each in experiments),
        arms=arms,
        comparison=compare(run.baseline, run.experiment, CompareOptions()) if run.baseline else None,
    )
    if report.comparison and run.kind == SkillRun.Kind.TRIGGER:
        paired = {task.name for task in report.comparison.tasks}
        pairs = [(a.loads, b.loads) for a, b in report.grid if a.task in paired]
        before, after = (triggers.scores(pair[side] for pair in pairs).f1 for side in (0, 1))
        report.f1_difference = None if before is None or after is None else after - before
        if not report.active:
            report.f1_difference_interval = triggers.f1_difference_interval(pairs, run.experiment.seed)
    return report


def _arm(experiment: Experiment, run: SkillRun, rows: list[SkillRow]) -> Arm:
    own: SkillRun | None = getattr(experiment, "skill_run", None)
    harness = experiment.harness
    arm = Arm(
        experiment=experiment.pk,
        agent=harness.agent,
        model=harness.model or None,
        scripted=experiment.scripted,
        status=experiment.status,
        harness=harness.pk,
        version=own.version if own else None,
        description=own.description if own else "",
        siblings=[name for name in harness.agent_options.skills or [] if name != run.skill],
        rows=rows,
    )
    if run.kind == SkillRun.Kind.TRIGGER:
        loads = [row.loads for row in rows]
        arm.scores = triggers.scores(loads)
        arm.f1_interval = None if experiment.active else triggers.f1_interval(loads, experiment.seed)
    return arm


def rows_of(skills: dict[str, str], *, rubrics: bool = False) -> dict[str, list[SkillRow]]:
    """By experiment, given the skill of each. Prompts that should load come first."""
    trials = Trial.objects.filter(experiment__in=list(skills)).order_by("task_name", "number")
    prompts = {
        version: (prompt, trigger and trigger["should_load"])
        for version, prompt, trigger in trials.filter(number=1).values_list(
            "version", "version__instruction", "version__settings__trigger"
        )
    }
    grades = _grades(list(skills)) if rubrics else {}
    rows: dict[str, dict[str, SkillRow]] = defaultdict(dict)
    columns = ("experiment", "task_name", "version", "pk", "number", "status", "outcome", "code", "trace")
    for trial in trials.values(*columns, "trace__attempt__loaded_skills"):
        skill, name = skills[trial["experiment"]], trial["task_name"]
        prompt, should = prompts[trial["version"]]
        loaded = trial["trace__attempt__loaded_skills"] or []
        run = SkillTrial(
            trial=trial["pk"],
            number=trial["number"],
            state=trial["outcome"] or trial["status"],
            code=trial["code"],
            loaded=skill in loaded if trial["outcome"] in (Outcome.PASS, Outcome.FAIL) else None,
            others=[each for each in loaded if each != skill],
            rubric=grades.get(trial["trace"], []),
        )
        if name not in (of_experiment := rows[trial["experiment"]]):
            of_experiment[name] = SkillRow(task=name, prompt=prompt, should_load=should, runs=[])
        of_experiment[name].runs.append(run)
    return {
        experiment: sorted(map(_counted, rows[experiment].values()), key=lambda row: not row.should_load)
        for experiment in skills
    }


def _counted(row: SkillRow) -> SkillRow:
    row.loaded = sum(run.loaded is True for run in row.runs)
    row.graded = sum(run.loaded is not None for run in row.runs)
    row.errors = sum(run.state == Outcome.ERROR for run in row.runs)
    row.taken_by = dict(Counter(name for run in row.runs if run.loaded is False for name in run.others))
    return row


def _grades(experiments: Sequence[str]) -> dict[str, list[RubricGrade]]:
    """By trace, the judge's last word."""
    rulings = Judgement.objects.filter(
        attempt__trial__experiment__in=experiments, purpose=Judgement.Purpose.RUBRIC
    ).exclude(outcome="")
    return {
        trace: [
            RubricGrade(criterion=rubric[each["number"] - 1], met=each["met"], reason=each["reason"])
            for each in ruling["criteria"]
        ]
        for trace, ruling, rubric in rulings.values_list(
            "attempt__trace", "ruling", "version__settings__rubric"
        )
    }
