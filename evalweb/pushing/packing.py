"""Gathers an experiment's rows from this store."""

import stat
import tarfile
import tempfile
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from django.db.models import Max, Model, Q, QuerySet

from evalweb.authoring.exporting import TRAJECTORY, trace_copied_in
from evalweb.blobs import store
from evalweb.catalog import models as catalog
from evalweb.experiments import models as runs
from evalweb.pushing.client import Refused
from evalweb.pushing.parcels import Writer
from evalweb.pushing.tables import ABSENT, INSPECTION_KINDS, TABLES
from evalweb.skills.models import SkillRun
from evalweb.traces.models import Trace
from evalweb.verifiers.models import CrosscheckDecision, Inspection, Observation, Witness
from runners.workspace import trees

# Their digests cover their blobs, so they cannot do without them.
_WHOLE_OR_NOT_AT_ALL = (catalog.TaskVersion, catalog.Harness, Witness)


def pack_experiment(experiment: runs.Experiment, parcel: Writer) -> None:
    if Trace.objects.filter(attempt__trial__experiment=experiment, private_to__isnull=False).exists():
        raise Refused(f"{experiment.pk} has a private trace, and everyone on a server sees what is pushed.")
    without_session = lru_cache(maxsize=256)(_without_private_session)
    for rows in _rows_of(experiment):
        for record in records(rows.order_by("pk")):
            values = record[2]
            if rows.model is runs.Rerun:
                values["origin"] = runs.Attempt.objects.get(pk=values["origin"]).trace_id
            elif rows.model is catalog.Solution and values["tree"] != ABSENT:
                values["tree"] = without_session(values["tree"])
            parcel.line(record)


def records(rows: QuerySet[Any]) -> Iterator[list[Any]]:
    """Each as [its model, its primary key, its values]."""
    table = TABLES[rows.model]

    def if_here(digest: str) -> str:
        if store.exists(digest):
            return digest
        if rows.model in _WHOLE_OR_NOT_AT_ALL:
            name = rows.model._meta.verbose_name
            raise Refused(f"The blob {digest} of a {name} is missing here. Import its folder again.")
        return ABSENT

    for values in rows.values("pk", *table.fields).iterator(chunk_size=200):
        table.change_blobs(values, if_here)
        yield [table.label, values.pop("pk"), values]


def depended_on(experiment: runs.Experiment) -> list[str]:
    """The experiments that it points to, which have to be on the server first."""
    origins = runs.Rerun.objects.filter(experiment=experiment).values_list("origin__trial__experiment")
    baselines = SkillRun.objects.filter(experiment=experiment).values_list("baseline")
    return [pk for (pk,) in (*origins, *baselines) if pk]


def _rows_of(experiment: runs.Experiment) -> list[QuerySet[Model]]:
    """In the order of `TABLES`."""
    trials, of_attempts = experiment.trials.all(), Q(attempt__trial__experiment=experiment)
    finished = experiment.inspections.filter(kind__in=INSPECTION_KINDS, status=Inspection.Status.FINISHED)
    # A solver's trial is another experiment's. The list is fixed now, as one may finish meanwhile.
    own = list(finished.exclude(observations__params__has_key="solver").values_list("pk", "options"))
    inspections = Inspection.objects.filter(pk__in=[pk for pk, _ in own])
    observations = Observation.objects.filter(inspection__in=inspections)
    verdicts, judgements = (
        runs.Verdict.objects.filter(of_attempts),
        runs.Judgement.objects.filter(of_attempts),
    )
    tasks = catalog.Task.objects.filter(pk__in=trials.values("task"))
    used = Q(pk__in=tasks.values("current"))
    for rows in (trials, verdicts, judgements, inspections, observations):
        used |= Q(pk__in=rows.order_by().values("version"))
    versions = catalog.TaskVersion.objects.filter(used)
    newest = catalog.Solution.objects.filter(version__in=versions).values("version").annotate(last=Max("pk"))
    return [
        catalog.Project.objects.filter(suites=experiment.suite_id),
        catalog.Suite.objects.filter(pk=experiment.suite_id),
        catalog.Harness.objects.filter(pk=experiment.harness_id),
        catalog.HarnessName.objects.filter(harness=experiment.harness_id),
        tasks,
        catalog.Tag.objects.filter(task__in=tasks),
        versions,
        catalog.Solution.objects.filter(pk__in=newest.values("last")),
        runs.Experiment.objects.filter(pk=experiment.pk),
        runs.Rerun.objects.filter(experiment=experiment),
        SkillRun.objects.filter(experiment=experiment),
        trials,
        runs.Attempt.objects.filter(trial__experiment=experiment),
        runs.Intervention.objects.filter(trial__experiment=experiment),
        runs.Review.objects.filter(trial__experiment=experiment),
        verdicts,
        judgements,
        runs.ProbeFinding.objects.filter(of_attempts),
        runs.Snapshot.objects.filter(of_attempts),
        runs.StepVerdict.objects.filter(of_attempts).exclude(outcome=""),
        Witness.objects.filter(pk__in=[pk for _, options in own for pk in options.get("witnesses", [])]),
        inspections,
        observations,
        CrosscheckDecision.objects.filter(observation__in=observations),
    ]


def _without_private_session(tree: str) -> str:
    """A task that was made from a session holds a copy of it, which goes only where its owner shared it."""
    with store.open_blob(tree) as archive:
        source = trace_copied_in(trees.read_file(archive, TRAJECTORY))
    hidden = Trace.objects.filter(Q(private_to__isnull=False) | Q(purged_at__isnull=False))
    if not (source and hidden.filter(pk=source).exists()):
        return tree
    with tempfile.TemporaryFile() as rest:
        with (
            store.open_blob(tree) as archive,
            tarfile.open(fileobj=archive, mode="r|", encoding="utf-8") as tar,
            trees.TreeWriter(rest) as writer,
        ):
            for entry in tar:
                if entry.name != TRAJECTORY:
                    kind = stat.S_IFLNK if entry.issym() else stat.S_IFDIR if entry.isdir() else stat.S_IFREG
                    content = tar.extractfile(entry) if entry.isfile() else None
                    writer.add(
                        entry.name, kind | entry.mode, size=entry.size, content=content, target=entry.linkname
                    )
        return store.put_file(rest)
