from functools import cached_property

from django.db import models

from evalweb.catalog.models import Harness, Suite, Task, TaskVersion
from evalweb.core.ids import NewId
from evalweb.jobs.models import Batch
from evalweb.traces.models import Trace
from runners.bridge.protocols import ApiProtocol
from runners.events import Usage
from runners.failures import InputError, Outcome
from runners.judges.settings import MOCK, JudgeSettings
from runners.routes import RouteChoice, RouteKind

_OUTCOMES = [(outcome.value, outcome.value) for outcome in Outcome]


class Experiment(models.Model):
    """A suite, run with one harness, k times a task."""

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        FINISHED = "finished"
        STOPPED = "stopped"
        CANCELLED = "cancelled"

    class StopReason(models.TextChoices):
        CANCELLED = "cancelled"
        INTERRUPTED = "interrupted"
        LOST = "lost"
        INFRASTRUCTURE = "infrastructure"
        USAGE_LIMIT = "usage_limit"
        CHECKS = "checks"
        BUDGET = "budget"

    id = models.CharField(primary_key=True, max_length=32, default=NewId("exp"))
    suite = models.ForeignKey(Suite, models.PROTECT, related_name="experiments")
    harness = models.ForeignKey(Harness, models.PROTECT, related_name="experiments")
    batch = models.OneToOneField(Batch, models.PROTECT, related_name="+")
    purpose = models.CharField(max_length=16)
    k = models.PositiveIntegerField()

    status = models.CharField(max_length=16, choices=Status, default=Status.QUEUED, db_index=True)
    # Set as soon as a stop is asked for; `status` follows once the running trials have ended.
    stop_reason = models.CharField(max_length=16, choices=StopReason, blank=True)
    stop_message = models.TextField(blank=True)
    errors_in_a_row = models.PositiveIntegerField(default=0)
    # Counts up, under the batch's lock, with every change to the experiment or one of its trials.
    revision = models.PositiveIntegerField(default=0)

    sandbox = models.CharField(max_length=32)
    retries = models.PositiveIntegerField()
    stop_after_infra = models.PositiveIntegerField()
    trial_timeout_s = models.FloatField(null=True)
    max_turns = models.PositiveIntegerField(null=True)
    # The same in every experiment of its launch, which share it.
    max_cost_usd = models.FloatField(null=True)
    # A `runners.prices.Price` that the user gave. It wins over the agent's own figure.
    price = models.JSONField(null=True)
    auto_install = models.BooleanField(default=True)
    install_timeout_s = models.FloatField(null=True)
    keep_workspaces = models.BooleanField(default=False)
    # No prompt, message, file content or output is stored.
    actions_only = models.BooleanField(default=False)
    seed = models.BigIntegerField()
    # Shared by the experiments that one command or form started.
    launch = models.CharField(max_length=32, blank=True, db_index=True)
    # Shared by the experiments of one suite that were launched together, on several agents or models.
    matrix = models.CharField(max_length=32, blank=True, db_index=True)
    route = models.CharField(max_length=16)
    protocol = models.CharField(max_length=16, blank=True)
    # Only a URL that was given as a flag. One from the settings is read where the trial runs.
    base_url = models.TextField(blank=True)
    scripted_pace_s = models.FloatField(default=0)
    # JudgeSettings, if a rubric, a probe or a simulated user has one.
    judge = models.JSONField(null=True)
    # Else only those of the tasks that have no verifier.
    all_rubrics = models.BooleanField(default=False)

    branch = models.CharField(max_length=255, blank=True)
    commit = models.CharField(max_length=64, blank=True)
    launcher = models.CharField(max_length=200, blank=True)
    note = models.TextField(blank=True)
    archived = models.BooleanField(default=False)
    # {task's name: {"reason", "until"}} at its launch, so that no later quarantine changes its result.
    quarantined = models.JSONField(default=dict)
    # {task's name: draft | invalid} at its launch.
    unvalidated = models.JSONField(default=dict)
    # The tool that ran it, if evalweb did not, and what names the run there.
    imported_from = models.CharField(max_length=32, blank=True)
    source_key = models.CharField(max_length=64, blank=True, db_index=True)

    created_at = models.DateTimeField(auto_now_add=True)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    ACTIVE = (Status.QUEUED, Status.RUNNING)

    def __str__(self) -> str:
        return f"{self.suite.name} · {self.harness.agent}"

    def get_absolute_url(self) -> str:
        return f"/experiments/{self.pk}/"

    @property
    def active(self) -> bool:
        return self.status in self.ACTIVE

    def check_runnable(self) -> None:
        if self.imported_from:
            raise InputError(f"{self.pk} was imported from {self.imported_from}, so it can run only there.")

    @property
    def scripted(self) -> bool:
        return self.route == RouteKind.SCRIPTED

    @property
    def judge_settings(self) -> JudgeSettings | None:
        return JudgeSettings.model_validate(self.judge) if self.judge else None

    def still_unvalidated(self) -> dict[str, str]:
        """`unvalidated`, corrected by what validations of the very versions that ran have found since."""
        if not self.unvalidated:
            return {}
        checked = self.trials.filter(version=models.F("task__current")).exclude(task__status="draft")
        since = dict(checked.order_by().values_list("task_name", "task__status").distinct())
        statuses = {name: since.get(name, status) for name, status in self.unvalidated.items()}
        return {name: status for name, status in statuses.items() if status != "validated"}

    @cached_property
    def conversations_and_probes(self) -> list[TaskVersion]:
        # Most suites have none, and then no trial is read.
        versions = TaskVersion.objects.filter(task__suite=self.suite_id).only("settings")
        ran = self.trials.filter(task_name=models.OuterRef("task__name"), version=models.OuterRef("pk"))
        return list(
            versions.filter(models.Exists(ran), settings__has_any_keys=["follow_ups", "auto_user", "probe"])
        )

    def judge_cost_usd(self) -> float | None:
        """Of grading its rubrics and probes. None if no call has a known cost."""
        calls = Judgement.objects.filter(attempt__trial__experiment=self, purpose__in=Judgement.GRADING)
        total: float | None = calls.aggregate(total=models.Sum("cost_usd"))["total"]
        return total

    @property
    def route_choice(self) -> RouteChoice:
        protocol = ApiProtocol(self.protocol) if self.protocol else None
        return RouteChoice(RouteKind(self.route), self.base_url or None, protocol)


class Spending(models.Model):
    """Tokens and cost, in columns so that the database can add them. Null is unknown, not zero."""

    input_tokens = models.BigIntegerField(null=True)
    cached_input_tokens = models.BigIntegerField(null=True)
    cache_write_tokens = models.BigIntegerField(null=True)
    output_tokens = models.BigIntegerField(null=True)
    cost_usd = models.FloatField(null=True)
    cost_estimated = models.BooleanField(default=False)
    calls = models.PositiveIntegerField(null=True)
    denied_calls = models.PositiveIntegerField(default=0)

    class Meta:
        abstract = True

    @property
    def usage(self) -> Usage | None:
        if self.input_tokens is None:
            return None
        return Usage(**{name: getattr(self, name) for name in Usage.model_fields})

    def add_usage(self, usage: Usage | None) -> None:
        if usage is not None:
            for name, value in usage if self.usage is None else self.usage + usage:
                setattr(self, name, value)


class Trial(Spending):
    """One counted try. Its result is its last attempt's; its spending and time are those of all."""

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        FINISHED = "finished"

    id = models.CharField(primary_key=True, max_length=32, default=NewId("trl"))
    experiment = models.ForeignKey(Experiment, models.CASCADE, related_name="trials", db_index=False)
    task_name = models.CharField(max_length=200)
    # Null for a trial that was run by another tool.
    task = models.ForeignKey(Task, models.PROTECT, null=True, related_name="trials")
    version = models.ForeignKey(TaskVersion, models.PROTECT, null=True, related_name="trials")
    number = models.PositiveIntegerField()

    status = models.CharField(max_length=16, choices=Status, default=Status.QUEUED)
    outcome = models.CharField(max_length=16, choices=_OUTCOMES, blank=True)
    code = models.CharField(max_length=64, blank=True)
    message = models.TextField(blank=True)
    # The experiment's revision when this trial last changed.
    revision = models.PositiveIntegerField(default=0)

    attempt_count = models.PositiveIntegerField(default=0)
    # The codes that were retried since a person last queued the trial.
    retried = models.JSONField(default=list)
    trace = models.ForeignKey(Trace, models.PROTECT, null=True, related_name="+")
    changed_files = models.JSONField(default=list)
    # Those of its latest verdict.
    findings = models.JSONField(default=list)
    duration_s = models.FloatField(null=True)
    # By name, as the tool that ran an imported trial gave them.
    rewards = models.JSONField(default=dict)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["experiment", "task_name", "number"], name="one_trial_per_slot")
        ]
        indexes = [
            models.Index(fields=["experiment", "revision"], name="trial_changes"),
            models.Index(fields=["experiment", "status"], name="trial_status"),
            # Counts and the review queue read these alone, and none of the wide rows.
            models.Index(fields=["experiment", "outcome", "id"], name="trial_outcomes"),
            models.Index(fields=["experiment", "number"], name="trial_rounds"),
            models.Index(fields=["version", "id", "outcome", "experiment"], name="trial_newest"),
        ]

    def __str__(self) -> str:
        return f"{self.task_name} #{self.number}"

    @property
    def state(self) -> str:
        """queued, running, or the outcome."""
        return self.outcome or self.status


class Attempt(Spending):
    """One start of the agent. Once it has ended it is never changed."""

    trial = models.ForeignKey(Trial, models.CASCADE, related_name="attempts", db_index=False)
    number = models.PositiveIntegerField()
    trace = models.OneToOneField(Trace, models.PROTECT, related_name="attempt")

    outcome = models.CharField(max_length=16, choices=_OUTCOMES, blank=True)
    code = models.CharField(max_length=64, blank=True)
    message = models.TextField(blank=True)
    exit_code = models.IntegerField(null=True)

    answer = models.TextField(blank=True)
    # By the evidence of its trace, in order.
    loaded_skills = models.JSONField(default=list)
    # Of a conversation: the user's messages, and a `runners.conversations.users.Ending`.
    turns = models.PositiveIntegerField(default=0)
    ending = models.CharField(max_length=16, blank=True)
    # The agent ended well, so only the grading can still go wrong.
    answered = models.BooleanField(default=False)
    # A blob. Empty when the workspace was never read, which is not the same as an empty patch.
    patch = models.CharField(max_length=64, blank=True)
    changed_files = models.JSONField(default=list)
    # False when the stored patch cannot rebuild what was graded.
    replayable = models.BooleanField(default=True)

    route = models.TextField(blank=True, help_text="the way to the model, and the credential's name")
    # Its name, whether it isolates, and its network, mounts, image and limits.
    sandbox = models.JSONField(default=dict)
    # evalweb's own, on time and on what is printed and written.
    limits = models.JSONField(default=dict)
    # The names of the agent's own variables that it was given.
    variables = models.JSONField(default=list)
    # The source's commit or, for a task with a `repo/`, that of the workspace's own repository.
    start_commit = models.CharField(max_length=64, blank=True)
    # The agent's own mode where one was given, else edit, shell or unattended.
    permissions = models.CharField(max_length=200, blank=True)
    model = models.CharField(max_length=200, blank=True)
    session_id = models.CharField(max_length=200, blank=True)
    cli_version = models.CharField(max_length=200, blank=True)
    evalweb_version = models.CharField(max_length=32)
    # The folder that holds the workspace and HOME, for as long as it exists.
    folder = models.TextField(blank=True)

    started_at = models.DateTimeField(auto_now_add=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["trial", "number"], name="one_attempt_per_number")]
        indexes = [models.Index(fields=["outcome", "trace"], name="attempt_outcomes")]

    def __str__(self) -> str:
        return f"{self.trial} attempt {self.number}"


class Announcement(models.Model):
    """A finished trial that the hooks have yet to hear of. It outlives a crash between result and hooks."""

    trial = models.ForeignKey(Trial, models.CASCADE, related_name="+")
    # The process that is to call them, and until when, as with a job.
    worker = models.CharField(max_length=320)
    lease_until = models.FloatField()

    def __str__(self) -> str:
        return f"{self.trial} is unannounced"


class Intervention(models.Model):
    """Something that a person did to a trial. Added, never changed."""

    class Kind(models.TextChoices):
        CANCEL = "cancel", "Cancelled"
        INTERRUPT = "interrupt", "Interrupted"
        RESUME = "resume", "Resumed"
        RETRY = "retry", "Retried"
        RERUN = "rerun", "Rerun from a step"
        # The verdict was wrong.
        OVERRIDE = "override", "Overridden"
        # A person had to finish or mend the agent's work.
        CORRECTION = "correction", "Corrected"

    RULINGS = (Kind.OVERRIDE, Kind.CORRECTION)

    trial = models.ForeignKey(Trial, models.CASCADE, related_name="interventions")
    kind = models.CharField(max_length=16, choices=Kind)
    by = models.CharField(max_length=200, blank=True)
    at = models.DateTimeField(auto_now_add=True)
    # Of a ruling: the reason, and the outcome that the person gave. The trial keeps its own.
    why = models.TextField(blank=True)
    outcome = models.CharField(max_length=16, choices=_OUTCOMES, blank=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.trial}: {self.kind}"


class ReviewQuerySet(models.QuerySet["Review"]):
    def standing(self) -> "ReviewQuerySet":
        """Each reviewer's latest review of each trial."""
        later = Review.objects.filter(
            trial=models.OuterRef("trial"), by=models.OuterRef("by"), pk__gt=models.OuterRef("pk")
        )
        return self.exclude(models.Exists(later))


class Review(models.Model):
    """A person's scores of a trial. Added, never changed: a second thought is another row."""

    class Disposition(models.TextChoices):
        ACCEPT = "accept", "Accepted"
        REVISE = "revise", "Needs changes"
        REJECT = "reject", "Rejected"

    trial = models.ForeignKey(Trial, models.CASCADE, related_name="reviews")
    by = models.CharField(max_length=200)
    # [{"criterion", "score": 1 (worst) to 5 (best)}]
    scores = models.JSONField(default=list)
    # Its findings: those of the task's rejection reasons that apply.
    reasons = models.JSONField(default=list)
    disposition = models.CharField(max_length=16, choices=Disposition)
    note = models.TextField(blank=True)
    # Written on a page that showed neither the agent nor the verdict.
    blind = models.BooleanField(default=False)
    at = models.DateTimeField(auto_now_add=True)

    objects = ReviewQuerySet.as_manager()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.trial}: {self.disposition}"


class Verdict(models.Model):
    """One run of a verifier on an attempt's patch: an observation, never a cache."""

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="verdicts")
    version = models.ForeignKey(TaskVersion, models.PROTECT, related_name="verdicts")
    outcome = models.CharField(max_length=16, choices=_OUTCOMES)
    code = models.CharField(max_length=64, blank=True)
    message = models.TextField(blank=True)
    exit_code = models.IntegerField(null=True)
    # A blob of UTF-8 text.
    output = models.CharField(max_length=64, blank=True)
    # [{"name", "status": passed | failed | skipped, "duration_s", "message", "detail"}]
    tests = models.JSONField(default=list)
    # [{"kind": path | secret | steering | link, "path", "line", "text", "undone"}], apart from `outcome`.
    findings = models.JSONField(default=list)
    duration_s = models.FloatField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["id"]
        # Else SQLite goes through all of a version's verdicts for each attempt.
        indexes = [models.Index(fields=["attempt", "version"], name="verdict_of_version")]

    def __str__(self) -> str:
        return f"{self.attempt}: {self.outcome}"


class Judgement(Spending):
    """One call of a judge about an attempt. Added, never changed. Its cost is no part of the trial's."""

    class Purpose(models.TextChoices):
        RUBRIC = "rubric"
        REGRADE = "regrade"
        CROSSCHECK = "crosscheck"
        PROBE = "probe"
        # A turn of the simulated user.
        USER = "user"

    GRADING = (Purpose.RUBRIC, Purpose.PROBE)

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="judgements")
    version = models.ForeignKey(TaskVersion, models.PROTECT, related_name="judgements")
    purpose = models.CharField(max_length=16, choices=Purpose)
    # Empty is no verdict, and `problem` says why.
    outcome = models.CharField(max_length=16, choices=_OUTCOMES, blank=True)
    problem = models.TextField(blank=True)
    # The answer's checked structure.
    ruling = models.JSONField(default=dict)
    provider = models.CharField(max_length=200)
    model = models.CharField(max_length=200, blank=True)
    # Blobs of UTF-8 text.
    prompt = models.CharField(max_length=64)
    answer = models.CharField(max_length=64)
    duration_s = models.FloatField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.attempt}: {self.outcome or 'no verdict'}"

    @property
    def scripted(self) -> bool:
        return self.provider == MOCK


class ProbeFinding(models.Model):
    """What became of an attempt's probe. Added, never changed: the newest row counts."""

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="probe_findings")
    # A `runners.conversations.evidence.Finding`.
    finding = models.JSONField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.attempt}: probe"


class Snapshot(models.Model):
    """The workspace after a step that changed it. Number 0 is the tree after setup."""

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="snapshots", db_index=False)
    number = models.PositiveIntegerField()
    step = models.PositiveIntegerField()
    # The steps whose work it may show. None, if a process in the background made the change.
    covers = models.JSONField(default=list)
    # The agent was waiting for its model, or had ended. Else later steps may have got in.
    exact = models.BooleanField()
    # Blobs: the diffs from the start and from the snapshot before, and an archive of `files`.
    # All are empty in a last row that says why no more snapshots were kept.
    patch = models.CharField(max_length=64, blank=True)
    step_diff = models.CharField(max_length=64, blank=True)
    contents = models.CharField(max_length=64, blank=True)
    # {path: [kind, size]} of what changed since the snapshot before.
    files = models.JSONField(default=dict)
    file_count = models.PositiveIntegerField(default=0)
    # Of number 0: the harness's files and folders.
    left_out = models.JSONField(default=list)
    # Why `patch` cannot rebuild the workspace, if it cannot.
    flaw = models.TextField(blank=True)

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["attempt", "number"], name="one_snapshot_per_number")]

    def __str__(self) -> str:
        return f"{self.attempt} after step {self.step}"


class StepVerdict(models.Model):
    """One run of the verifier on a snapshot's patch. It has no bearing on the attempt's outcome."""

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="step_verdicts")
    # Shared by the verdicts that were asked for together.
    batch = models.ForeignKey(Batch, models.PROTECT, related_name="+")
    patch = models.CharField(max_length=64)
    # Empty while it waits or runs.
    outcome = models.CharField(max_length=16, choices=_OUTCOMES, blank=True, db_index=True)
    code = models.CharField(max_length=64, blank=True)
    message = models.TextField(blank=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.attempt} at {self.patch[:12]}: {self.outcome}"


class Rerun(models.Model):
    """Marks an experiment whose trials go on from a step of another's attempt. They count in no history."""

    experiment = models.OneToOneField(Experiment, models.CASCADE, related_name="rerun")
    origin = models.ForeignKey(Attempt, models.PROTECT, related_name="reruns")
    step = models.PositiveIntegerField()
    hint = models.TextField(blank=True)
    # Blobs: the snapshot's patch, and the conversation so far as one prompt.
    patch = models.CharField(max_length=64)
    prompt = models.CharField(max_length=64)

    def __str__(self) -> str:
        return f"{self.origin} from step {self.step}"
