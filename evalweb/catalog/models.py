from functools import cached_property
from typing import TypedDict

from django.db import models
from django.utils import timezone

from evalweb.catalog.specs import SuiteSpec, TaskSpec
from evalweb.core.ids import NewId
from runners.agents.options import AgentOptions


class Project(models.Model):
    name = models.CharField(max_length=200, unique=True)

    def __str__(self) -> str:
        return self.name


class Suite(models.Model):
    project = models.ForeignKey(Project, models.PROTECT, related_name="suites")
    name = models.CharField(max_length=200)
    settings = models.JSONField(default=dict)
    # Where it was last read from; empty for `imported`, whose tasks come from anywhere.
    folder = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_suite_per_name")]

    def __str__(self) -> str:
        return self.name

    @cached_property
    def spec(self) -> SuiteSpec:
        return SuiteSpec.model_validate(self.settings)


class Task(models.Model):
    class Status(models.TextChoices):
        DRAFT = "draft"
        VALIDATED = "validated"
        INVALID = "invalid"

    id = models.CharField(primary_key=True, max_length=32, default=NewId("tsk"))
    suite = models.ForeignKey(Suite, models.PROTECT, related_name="tasks")
    name = models.CharField(max_length=200)
    status = models.CharField(max_length=16, choices=Status, default=Status.DRAFT)
    work_class = models.CharField(max_length=200, blank=True)
    # Null only inside the transaction that makes the task and its first version.
    current = models.ForeignKey("TaskVersion", models.PROTECT, null=True, related_name="+")
    folder = models.TextField(blank=True)
    # The folders and repositories that it was read from. They hold its answer, so no sandbox shows them.
    origins = models.JSONField(default=list)
    # Its start tree is a commit of the repository that holds the task, not another code base.
    from_project = models.BooleanField(default=False)
    # `task_files.OwnFiles`, as they were last read or edited.
    own_files = models.JSONField(default=dict)
    # Its folder has left the suite. It no longer runs; its history stays.
    removed = models.BooleanField(default=False)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["suite", "name"], name="one_task_per_name")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return f"/tasks/{self.pk}/"


class Quarantine(models.Model):
    """Up to its last day, in UTC, runs of the task show its results but do not gate on them."""

    task = models.OneToOneField(Task, models.CASCADE, related_name="quarantine")
    reason = models.TextField()
    until = models.DateField()

    def __str__(self) -> str:
        return f"{self.task} until {self.until}"

    @classmethod
    def in_force(cls, suite_id: int) -> models.QuerySet["Quarantine"]:
        return cls.objects.filter(task__suite=suite_id, until__gte=timezone.localdate())


class Tag(models.Model):
    task = models.ForeignKey(Task, models.CASCADE, related_name="tags")
    name = models.CharField(max_length=210, db_index=True)

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["task", "name"], name="one_tag_per_task")]

    def __str__(self) -> str:
        return self.name


class TaskVersion(models.Model):
    """Never changed once made. `digest` is the hash of the problem's digest and the grading's."""

    task = models.ForeignKey(Task, models.PROTECT, related_name="versions")
    digest = models.CharField(max_length=64)
    problem_digest = models.CharField(max_length=64)
    grading_digest = models.CharField(max_length=64)
    instruction = models.TextField()
    settings = models.JSONField()
    # Blobs that hold tree archives.
    start_tree = models.CharField(max_length=64)
    hidden_tests = models.CharField(max_length=64)
    # Empty unless the task has a Dockerfile.
    build_context = models.CharField(max_length=64, blank=True)
    start_commit = models.CharField(max_length=64, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["task", "digest"], name="one_version_per_content")]

    def __str__(self) -> str:
        return self.digest[:7]

    @cached_property
    def spec(self) -> TaskSpec:
        return TaskSpec.model_validate(self.settings)

    @property
    def all_asked(self) -> str:
        """The instruction, with what the user of a conversation adds or can be asked for."""
        person = self.spec.auto_user
        later = [f"Later, the user says: {message}" for message in self.spec.follow_ups]
        later += [f"The user wants: {person.goal}"] if person else []
        later += [f"If asked, the user says: {fact}" for fact in (person.facts if person else [])]
        return "\n\n".join([self.instruction, *later])

    @property
    def has_image(self) -> bool:
        return bool(self.build_context or self.spec.image)


class Solution(models.Model):
    """A task's `solution/` folder. It is no part of the version's name; the newest row counts."""

    version = models.ForeignKey(TaskVersion, models.PROTECT, related_name="solutions")
    tree = models.CharField(max_length=64)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.tree[:7]


class TaskEdit(models.Model):
    """A change that was made through evalweb, not in the task's folder."""

    task = models.ForeignKey(Task, models.PROTECT, related_name="edits")
    # The same version, where only the solution or a label changed.
    base = models.ForeignKey(TaskVersion, models.PROTECT, related_name="+")
    version = models.ForeignKey(TaskVersion, models.PROTECT, related_name="edits")
    # A blob: the change as a diff of the task's repository.
    patch = models.CharField(max_length=64)
    # False where the folder was not on this machine, so someone has to apply the patch.
    written = models.BooleanField()
    summary = models.TextField(blank=True)
    by = models.CharField(max_length=200, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.task}: {self.base} to {self.version}"

    @property
    def patch_url(self) -> str:
        return f"/tasks/{self.task_id}/edits/{self.pk}.patch"


class StoredFile(TypedDict):
    blob: str
    executable: bool


class Harness(models.Model):
    """An agent as it was set up for a run, named by its content."""

    digest = models.CharField(primary_key=True, max_length=64)
    agent = models.CharField(max_length=200, db_index=True)
    # Empty when the agent picks its own default.
    model = models.CharField(max_length=200, blank=True)
    # AgentOptions, with `skills` as names, and `allow_shell`.
    options = models.JSONField(default=dict)
    # A blob with the tree `skills/<name>/…`. Empty when there is none.
    files = models.CharField(max_length=64, blank=True)
    # The names of the agent's own variables that were set.
    variables = models.JSONField(default=list)
    # The project's, as {path: StoredFile}. Null leaves each start tree its own.
    agent_files = models.JSONField(null=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name_plural = "harnesses"

    def __str__(self) -> str:
        return self.digest[:7]

    def get_absolute_url(self) -> str:
        return f"/harnesses/{self.pk}/"

    @property
    def label(self) -> str:
        """Its names, else the start of its digest."""
        return ", ".join(each.name for each in self.names.all()) or str(self)

    @cached_property
    def agent_options(self) -> AgentOptions:
        return AgentOptions.model_validate({key: self.options.get(key) for key in AgentOptions.model_fields})

    @property
    def is_application(self) -> bool:
        """Whether a suite's `command` or `url` answers, in place of an agent."""
        return self.agent in ("command", "url") and self.agent in self.options

    @property
    def allow_shell(self) -> bool:
        return bool(self.options.get("allow_shell"))


class HarnessName(models.Model):
    """What people call a harness. A name can move to another; a harness never changes."""

    name = models.CharField(primary_key=True, max_length=64)
    harness = models.ForeignKey(Harness, models.PROTECT, related_name="names")

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name
