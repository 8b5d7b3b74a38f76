"""Makes a pushed experiment appear, whole, in one transaction. It queues no job, and tells only the board."""

from collections.abc import Callable
from functools import partial

from django.db import IntegrityError, transaction
from django.db.models import F, Max, Q

from evalweb.accounts.models import User
from evalweb.blobs import holding
from evalweb.catalog.importing import digest
from evalweb.experiments import models as runs
from evalweb.experiments.models import Attempt, Experiment, Trial
from evalweb.jobs.models import Batch
from evalweb.pushing import arrivals
from evalweb.pushing.documents import Announcement, Conflict, Landed, Reception
from evalweb.pushing.merging import Merge
from evalweb.pushing.models import Push
from evalweb.pushing.parcels import Reader, damaged
from evalweb.pushing.rows import M, Rows, insert
from evalweb.pushing.shelving import Shelf
from evalweb.pushing.tables import INSPECTION_KINDS, TABLES
from evalweb.reports.documents import headline
from evalweb.reports.summary import summarize
from evalweb.skills.models import SkillRun
from evalweb.triage.flakiness import GRADED
from evalweb.triage.opening import on_trial_finished
from evalweb.verifiers.models import CrosscheckDecision, Inspection, Observation, Witness
from runners.failures import InputError

_CONCURRENCY = 2
# What a resume, or a later import of the same run, changes. What runs is never among it.
_STOP = ("status", "stop_reason", "stop_message", "errors_in_a_row")
_PROGRESS = (*_STOP, "k", "max_cost_usd", "started_at", "finished_at")
_PLACE = ("id", "experiment", "task_name", "task", "version", "number")
_RESULT = [name for name in TABLES[Trial].fields if name not in _PLACE]
_JUDGES_ACCESS = ("base_url", "api_key_env", "auth_token_env", "home")


def receive(user: User, announced: Announcement) -> Reception:
    """Refuses, before anything is sent, what could not land."""
    arrivals.clear_abandoned()
    if Push.objects.filter(pk=announced.experiment, fingerprint=announced.fingerprint).exists():
        return Reception(unchanged=True)
    if Experiment.objects.filter(pk=announced.experiment).exists():
        _own_push(user, announced.experiment)
    return Reception(unchanged=False)


def land(user: User, parcel: Reader, fingerprint: str) -> Landed:
    try:
        with holding.kept(), transaction.atomic():
            landing = _Landing(Merge(user, Rows(parcel)))
            landed = landing.finish(fingerprint)
            if landing.has_new_results:
                _tell_the_board(landing.experiment)
    except IntegrityError:
        raise Conflict("A row of this push has an id or a place that another row has taken.") from None
    return landed


def _own_push(user: User, experiment_id: str) -> Push:
    push = Push.objects.select_related("by").filter(pk=experiment_id).first()
    if not push:
        raise Conflict(f"{experiment_id} was not pushed to this server, so a push cannot add to it.")
    if push.by != user:
        raise Conflict(f"{push.by} pushed {experiment_id}, so only a token of theirs can add to it.")
    return push


def _tell_the_board(experiment: Experiment) -> None:
    """One trial of a task is enough, since the board counts them all."""
    graded = experiment.trials.filter(outcome__in=GRADED).values("task_name").annotate(last=Max("pk"))
    for trial in Trial.objects.filter(pk__in=graded.values("last")).order_by("pk").iterator():
        on_trial_finished(trial, experiment)


def _halted_batch() -> Batch:
    return Batch.objects.create(limit=_CONCURRENCY, state=Batch.State.HALTED)


def _each(check: Callable[[M], None]) -> Callable[[list[M], list[M]], list[M]]:
    def admit(new: list[M], old: list[M]) -> list[M]:
        for row in new:
            check(row)
        return new

    return admit


class _Landing:
    def __init__(self, merge: Merge) -> None:
        self._merge, self._user, self._shelf = merge, merge.user, Shelf(merge)
        self._shelf.take()
        self._theirs = merge.build(Experiment, row := merge.rows.one(Experiment))
        merge.remember(row, self._theirs.pk)
        self._check_experiment()
        self._shelf.note_branch(self._theirs.branch)
        self._push: Push | None = None
        self._moved_here = self.has_new_results = False
        self._new_inspections: set[str] = set()
        if batch := Experiment.objects.filter(pk=self._theirs.pk).values_list("batch", flat=True).first():
            self._push = _own_push(self._user, self._theirs.pk)
            Batch.objects.select_for_update(no_key=True).get(pk=batch)
            self.experiment = Experiment.objects.get(pk=self._theirs.pk)
            if self.experiment.suite_id != self._theirs.suite_id:
                raise Conflict(f"{self._theirs.pk} belongs to another suite on this server.")
            resumed = self.experiment.trials.filter(revision__gt=self._push.our_revision)
            self._moved_here = self.experiment.active or resumed.exists()
        else:
            self.experiment, self._theirs.batch = self._theirs, _halted_batch()
            insert(Experiment, [self.experiment])

    def finish(self, fingerprint: str) -> Landed:
        self._take_rows()
        if not self._merge.rows.ended:
            raise damaged("its rows are out of order")
        changed = self._catch_up() or self._merge.added or self.has_new_results
        self._check_whole()
        led = self._shelf.settle(self.experiment)
        theirs, push = self._theirs, self._push or Push(experiment=self.experiment, by=self._user)
        if not self._push or theirs.revision >= push.their_revision:
            push.fingerprint, push.their_revision, push.led = fingerprint, theirs.revision, led
            push.their_note, push.their_archived = theirs.note, theirs.archived
            push.our_revision = push.our_revision if self._moved_here else self.experiment.revision
            push.save()
        notes = self._shelf.notes
        return Landed(
            change="added" if not self._push else "updated" if changed else "unchanged", notes=notes
        )

    def _take_rows(self) -> None:
        add, experiment = self._merge.add, self.experiment
        add(runs.Rerun.objects.filter(experiment=experiment), _each(self._find_origin), as_sent=["origin"])
        add(SkillRun.objects.filter(experiment=experiment), _each(self._check_baseline), as_sent=["baseline"])
        add(experiment.trials.all(), self._admit_trials, as_sent=["trace"])
        add(Attempt.objects.filter(trial__experiment=experiment), self._admit_attempts, as_sent=["trace"])
        add(runs.Intervention.objects.filter(trial__experiment=experiment))
        add(runs.Review.objects.filter(trial__experiment=experiment))
        of_attempts = Q(attempt__trial__experiment=experiment)
        add(runs.Verdict.objects.filter(of_attempts))
        add(runs.Judgement.objects.filter(of_attempts))
        add(runs.ProbeFinding.objects.filter(of_attempts))
        add(runs.Snapshot.objects.filter(of_attempts))
        regroup = partial(self._regroup, {})
        add(runs.StepVerdict.objects.filter(of_attempts), _each(regroup), as_sent=["batch"])
        add(Witness.objects.filter(task__suite=experiment.suite_id), _each(self._check_witness))
        add(experiment.inspections.all(), _each(self._check_inspection))
        add(Observation.objects.filter(inspection__experiment=experiment), self._admit_observations)
        add(CrosscheckDecision.objects.filter(observation__inspection__experiment=experiment))

    def _check_experiment(self) -> None:
        theirs = self._theirs
        if theirs.active or not theirs.status:
            raise InputError(f"{theirs.pk} is still running. Push it once it has ended.")
        if theirs.imported_from not in ("", self._shelf.suite.project.name):
            raise damaged("an imported run is in a project of another name")
        if theirs.judge:
            # A regrade here would send a key of the server's, by that name, to that address.
            theirs.judge = {key: value for key, value in theirs.judge.items() if key not in _JUDGES_ACCESS}
        # Experiments of one launch share a budget, and those of a matrix a page.
        for name in ("launch", "matrix"):
            if (group := getattr(theirs, name)) and not (group.isascii() and group.isidentifier()):
                raise damaged(f"its {name} is not an id")
            others = Experiment.objects.filter(**{name: group}).exclude(pk=theirs.pk)
            if group and others.exclude(push__by=self._user).exists():
                raise Conflict(f"The {name} {group} is someone else's on this server.")

    def _catch_up(self) -> bool:
        """Says whether the experiment's own row changed."""
        theirs, ours, push = self._theirs, self.experiment, self._push
        if not push or theirs.revision < push.their_revision:
            return False
        names = [] if self._moved_here else list(_PROGRESS)
        names += ["note"] if theirs.note != push.their_note else []
        names += ["archived"] if theirs.archived != push.their_archived and not ours.active else []
        changes = {name: vars(theirs)[name] for name in names if vars(theirs)[name] != vars(ours)[name]}
        if changes or self._merge.added or self.has_new_results:
            vars(ours).update(changes, revision=ours.revision + 1)
            ours.save()
        return bool(changes)

    def _check_whole(self) -> None:
        experiment, trials = self.experiment, self.experiment.trials.all()
        with_own_trace = trials.filter(attempts__trace=F("trace")).values("pk")
        if trials.exclude(trace=None).exclude(pk__in=with_own_trace).exists():
            raise Conflict("A trial points to a trace that is not of its own attempts.")
        if experiment.imported_from:
            fitting = trials.filter(task=None, version=None)
        else:
            fitting = trials.filter(version__task=F("task"), task__name=F("task_name"))
        if fitting.count() != trials.count():
            raise damaged("a trial's task and version do not fit together")
        try:
            # Lists show every experiment, so one that cannot be shown would break them for everyone.
            _ = headline(summarize(experiment)), experiment.route and experiment.route_choice
        except (ValueError, TypeError, LookupError, ArithmeticError):
            raise damaged("the experiment's figures cannot be worked out") from None

    def _admit_trials(self, new: list[Trial], old: list[Trial]) -> list[Trial]:
        if any(trial.status not in (Trial.Status.QUEUED, Trial.Status.FINISHED) for trial in (*new, *old)):
            raise damaged("a trial is still running")
        changed = [trial for trial in old if self._push and trial.revision > self._push.their_revision]
        if new or changed:
            self._note_results()
        if self._push:
            for trial in (*new, *changed):
                trial.revision = self.experiment.revision + 1
        Trial.objects.bulk_update(changed, _RESULT, batch_size=50)
        return new

    def _admit_attempts(self, new: list[Attempt], old: list[Attempt]) -> list[Attempt]:
        if new:
            self._note_results()
            arrivals.publish_traces(self._user, [str(attempt.trace_id) for attempt in new])
        return new

    def _note_results(self) -> None:
        if self._moved_here:
            raise Conflict(
                f"{self.experiment.pk} has been resumed or cancelled on the server since it was pushed, so "
                "its trials there are no longer the same. Go on with it on the server."
            )
        self.has_new_results = True

    def _find_origin(self, rerun: runs.Rerun) -> None:
        """It comes as its trace's id, which is the same in every store."""
        own = Attempt.objects.filter(trial__experiment__push__by=self._user)
        if not (origin := own.filter(trace=str(rerun.origin_id)).first()):
            raise Conflict("It is a rerun of an experiment that you have not pushed.")
        rerun.origin = origin

    def _check_baseline(self, run: SkillRun) -> None:
        if run.baseline_id and not Push.objects.filter(pk=str(run.baseline_id), by=self._user).exists():
            raise Conflict("It is measured against an experiment that you have not pushed.")

    def _regroup(self, batches: dict[int, Batch], verdict: runs.StepVerdict) -> None:
        if not verdict.outcome:
            raise damaged("a step is still being verified")
        if verdict.batch_id not in batches:
            batches[verdict.batch_id] = _halted_batch()
        verdict.batch = batches[verdict.batch_id]

    def _check_witness(self, witness: Witness) -> None:
        if witness.digest != digest(witness.files, witness.command):
            raise damaged("a witness does not match its digest")
        # An audit runs every witness that is not removed.
        named = Witness.objects.filter(task=witness.task_id, name=witness.name, removed=False)
        witness.removed = witness.removed or not self._shelf.trusted or named.exists()

    def _check_inspection(self, inspection: Inspection) -> None:
        if inspection.kind not in INSPECTION_KINDS or not inspection.experiment_id:
            raise damaged("an inspection is not of this experiment")
        if inspection.status != Inspection.Status.FINISHED:
            raise damaged("an inspection has not finished")
        inspection.batch = _halted_batch()
        self._new_inspections.add(inspection.pk)

    def _admit_observations(self, new: list[Observation], old: list[Observation]) -> list[Observation]:
        if any(
            each.status in Observation.OPEN or each.inspection_id not in self._new_inspections for each in new
        ):
            raise Conflict("An inspection that has finished cannot be added to.")
        return new
