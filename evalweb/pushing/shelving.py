"""A push's suite, tasks and harness. They hold commands, so what a server runs changes only by these rules.

A version is always stored, as history. It becomes its task's current one only if the pusher may launch, no
folder on the server has the task, and the run was the main branch's newest or the suite is the pusher's own.
"""

from django.db.models import Subquery

from evalweb.accounts.permissions import Permission
from evalweb.catalog import harnesses
from evalweb.catalog.contents import current_solution_tree
from evalweb.catalog.importing import digest, version_digests
from evalweb.catalog.models import Harness, HarnessName, Project, Solution, Suite, Tag, Task, TaskVersion
from evalweb.core.formats import some_of
from evalweb.core.ids import NewId
from evalweb.experiments.models import Experiment
from evalweb.pushing.merging import Merge
from evalweb.pushing.models import Push
from evalweb.pushing.parcels import damaged
from evalweb.pushing.rows import insert
from evalweb.pushing.standing import main_branches
from runners.failures import InputError

_DESCRIPTION = ("work_class", "from_project", "own_files", "removed")


class Shelf:
    """Making one locks the suite, as an import or an edit does, so pushes to one suite take turns."""

    def __init__(self, merge: Merge) -> None:
        self._merge, self._may_launch = merge, merge.user.can(Permission.LAUNCH)
        project = Project.objects.get_or_create(name=merge.rows.one(Project).values["name"])[0]
        row = merge.rows.one(Suite)
        self._settings = row.values["settings"]
        self.suite, is_new = Suite.objects.select_for_update(no_key=True).get_or_create(
            project=project, name=row.values["name"], defaults={"settings": self._settings}
        )
        merge.remember(row, self.suite.pk)
        runs = self.suite.experiments.all()
        # Nobody else has put it here, run it or pushed it.
        self._own = is_new or bool(
            not self.suite.folder and runs.exists() and not runs.exclude(push__by=merge.user).exists()
        )
        # All by our ids. Tasks are as the sender has them.
        self._tasks: dict[str, Task] = {}
        self._new_tasks: set[str] = set()
        self._new_versions: set[int] = set()
        self._tags: dict[str, set[str]] = {}
        self._solutions: dict[int, Solution] = {}
        self.notes: list[str] = []

    @property
    def trusted(self) -> bool:
        """Whether the suite here simply follows the pusher's."""
        return self._may_launch and self._own

    def take(self) -> None:
        merge, suite = self._merge, self.suite
        self._take_harness()
        merge.add(suite.tasks.all(), self._admit_tasks, as_sent=["current"])
        merge.add(Tag.objects.filter(task__suite=suite), self._admit_tags)
        merge.add(TaskVersion.objects.filter(task__suite=suite), self._admit_versions)
        merge.add(Solution.objects.filter(version__task__suite=suite), self._admit_solutions)
        owners = dict(TaskVersion.objects.filter(task__suite=suite).values_list("pk", "task"))
        for task in self._tasks.values():
            task.current_id = merge.our_id(TaskVersion, task.current_id)
            if owners[task.current_id or 0] != task.pk:
                raise damaged("a task's current version is another task's")
        Task.objects.bulk_update([self._tasks[pk] for pk in self._new_tasks], ["current"], batch_size=200)

    def note_branch(self, branch: str) -> None:
        """CI may be a suite's only pusher, and a pull request must not replace the main branch's tasks."""
        if self._own and branch and branch not in main_branches():
            of_main = self.suite.experiments.filter(branch__in=main_branches(), push__led=True)
            self._own = not of_main.exists()

    def settle(self, experiment: Experiment) -> bool:
        """Once its trials are here. Says whether the suite followed the push."""
        later = Push.objects.filter(
            led=True, experiment__suite=self.suite, experiment__created_at__gt=experiment.created_at
        )
        if self.suite.folder:
            kept = "The server reads this suite from a folder of its own"
        elif not self._may_launch:
            kept = "Changing what the server runs needs the permission to launch"
        elif not self._own and experiment.branch not in main_branches():
            kept = "Only a run of the main branch changes a suite that is shared or follows it"
        elif not self._own and later.exists():
            kept = "A later run of the main branch has been pushed"
        else:
            kept = ""
        if not kept:
            Suite.objects.filter(pk=self.suite.pk).update(settings=self._settings)
        elif self.suite.settings != self._settings:
            self.notes.append(f"The suite keeps the server's settings. {kept}.")
        self._settle_tasks(experiment, kept)
        return not kept

    def _settle_tasks(self, experiment: Experiment, kept: str) -> None:
        ran = set(experiment.trials.order_by().values_list("version", flat=True).distinct())
        stored = self.suite.tasks.annotate(solution=current_solution_tree()).prefetch_related("tags")
        unchanged, set_aside = [], []
        for task in stored.order_by("name").iterator(chunk_size=500):
            if not (theirs := self._tasks.get(task.pk)):
                continue
            # The sender's checkout may have moved to another branch since the run.
            follows = not kept and (self._own or theirs.current_id in ran)
            if task.pk in self._new_tasks:
                if not (follows or self._own or task.removed):
                    set_aside.append(task.name)
                    Task.objects.filter(pk=task.pk).update(removed=True)
            elif follows and not task.folder and not _edited_since(task, theirs):
                self._follow(task, theirs)
            elif task.removed and not theirs.removed:
                set_aside.append(task.name)
            elif task.current_id != theirs.current_id:
                unchanged.append(task.name)
        why = kept or "The server's is read from a folder or was edited there, or yours did not run"
        if unchanged:
            self.notes.append(f"The server goes on running its own version of {some_of(unchanged)}. {why}.")
        if set_aside:
            self.notes.append(f"The server shows {some_of(set_aside)} as removed from the suite. {why}.")

    def _follow(self, task: Task, theirs: Task) -> None:
        moved = task.current_id != theirs.current_id
        solution = self._solutions.get(theirs.current_id or 0)
        if solution and (moved or solution.tree != vars(task)["solution"]):
            last = Solution.objects.filter(version=theirs.current_id).values_list("tree", flat=True).last()
            if last != solution.tree:
                self._merge.claim(solution)
                Solution.objects.create(version_id=solution.version_id, tree=solution.tree)
                moved = True
        # A CI job's store is new each time, and so knows of no validation.
        names = [*_DESCRIPTION, "current_id", *(["status"] if moved or theirs.status != "draft" else [])]
        if changes := {name: vars(theirs)[name] for name in names if vars(theirs)[name] != vars(task)[name]}:
            self._merge.claim(theirs)
            Task.objects.filter(pk=task.pk).update(**changes)
        if (tags := self._tags.get(task.pk, set())) != {tag.name for tag in task.tags.all()}:
            Tag.objects.filter(task=task).delete()
            Tag.objects.bulk_create(Tag(task=task, name=name) for name in tags)

    def _take_harness(self) -> None:
        merge = self._merge
        harness = merge.build(Harness, row := merge.rows.one(Harness))
        try:
            _ = harness.agent_options
        except (ValueError, InputError):
            raise damaged("the harness's options cannot be read") from None
        if harness.digest != harnesses.changed(harness).digest:
            # An imported run's harness is only two names. Its digest cannot be checked, so it gets another.
            if harness.options or harness.files or harness.variables or harness.agent_files:
                raise damaged("the harness does not match its digest")
            if not Harness.objects.filter(pk=harness.pk, agent=harness.agent, model=harness.model).exists():
                harness.digest = self._imported_digest(harness)
        if not Harness.objects.filter(pk=harness.pk).exists():
            merge.claim(harness)
            created_at = harness.created_at
            harnesses.save_harness(harness)
            Harness.objects.filter(pk=harness.pk).update(created_at=created_at)
        merge.remember(row, harness.pk)
        for batch in merge.rows.batches(HarnessName):
            names = [merge.build(HarnessName, each) for each in batch]
            for each in names:
                harnesses.check_name(each.name)
            # A suite can ask for a harness by name, so a name that is taken stays.
            HarnessName.objects.bulk_create(names if self._may_launch else [], ignore_conflicts=True)

    def _imported_digest(self, harness: Harness) -> str:
        plain = digest(self.suite.project.name, harness.agent, harness.model, "")
        return plain if plain == harness.digest else digest("pushed", plain, harness.digest)

    def _admit_tasks(self, new: list[Task], old: list[Task]) -> list[Task]:
        taken = set(Task.objects.filter(pk__in=[each.pk for each in new]).values_list("pk", flat=True))
        for task in new:
            if not (task.name and task.name.isprintable() and task.status):
                raise damaged("a task lacks its name or status")
            task.pk = NewId("tsk")() if task.pk in taken else task.pk
            self._new_tasks.add(task.pk)
        for task in (*new, *old):
            self._tasks[task.pk] = Task(
                **{each.attname: vars(task)[each.attname] for each in task._meta.fields}
            )
            task.current_id = None
        return new

    def _admit_tags(self, new: list[Tag], old: list[Tag]) -> list[Tag]:
        for tag in (*new, *old):
            self._tags.setdefault(tag.task_id, set()).add(tag.name)
        return [tag for tag in new if tag.task_id in self._new_tasks]

    def _admit_versions(self, new: list[TaskVersion], old: list[TaskVersion]) -> list[TaskVersion]:
        for each in new:
            # An import trusts a stored digest, so a false one would slip its commands into the real task.
            trees = (each.start_tree, each.hidden_tests, each.build_context)
            if not version_digests(each.instruction, each.settings, *trees).items() <= vars(each).items():
                raise damaged("a task's version does not match its digest")
        self._merge.claim(*new)
        insert(TaskVersion, new)
        self._new_versions.update(each.pk for each in new)
        return []

    def _admit_solutions(self, new: list[Solution], old: list[Solution]) -> list[Solution]:
        self._solutions |= {each.version_id: each for each in (*old, *new)}
        return [each for each in new if each.version_id in self._new_versions]


def _edited_since(task: Task, theirs: Task) -> bool:
    """Whether the version that runs here was made on the server, by someone who had the pushed one."""
    came = TaskVersion.objects.filter(pk=theirs.current_id or 0).values("created_at")
    edits = task.edits.filter(version=task.current_id, base__created_at__gte=Subquery(came))
    return edits.exists()
