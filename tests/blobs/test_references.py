import pytest
from django.apps import apps

from evalweb.blobs import references
from evalweb.catalog.models import Harness
from evalweb.verifiers.models import Inspection

A, B, C = "a" * 64, "b" * 64, "c" * 64
# Columns that a digest would fit in, and that name no blob. tests/upkeep checks this against real rows.
NO_BLOBS = {
    "accounts.Token": "digest",
    "accounts.Invitation": "digest",
    "accounts.SignInAttempt": "name_digest address",
    "jobs.Job": "kind subject",
    "jobs.NeedSet": "digest needs",
    "jobs.Worker": "version has lacks",
    "upkeep.Released": "digest",
    "catalog.Suite": "settings",
    "catalog.Task": "origins",
    "catalog.TaskVersion": "digest problem_digest grading_digest settings start_commit",
    "catalog.Harness": "digest options variables",
    "catalog.HarnessName": "name",
    "traces.Trace": "source_key",
    "traces.Event": "data",
    "experiments.Experiment": "price judge commit quarantined unvalidated source_key",
    "experiments.Trial": "code retried changed_files findings rewards",
    "experiments.Attempt": "code loaded_skills changed_files sandbox limits variables start_commit",
    "experiments.Review": "scores reasons",
    "experiments.Verdict": "code tests findings",
    "experiments.Judgement": "ruling",
    "experiments.ProbeFinding": "finding",
    "experiments.Snapshot": "covers files left_out",
    "experiments.StepVerdict": "code",
    "verifiers.Inspection": "summary",
    "verifiers.Witness": "digest",
    "verifiers.Promotion": "names",
    "triage.Entry": "mentions",
    "authoring.Session": "commit",
    "authoring.SeenSource": "name_digest",
    "skills.SkillRun": "version",
}


def test_every_column_that_a_digest_fits_in_is_known_to_name_blobs_or_not():
    undecided = [
        f"{model._meta.label}.{field.name}"
        for model in apps.get_models()
        for field in model._meta.concrete_fields
        if field.get_internal_type() == "JSONField" or field.max_length == 64
        if field.name not in [*references.columns_of(model), *NO_BLOBS.get(model._meta.label, "").split()]
    ]

    assert not undecided, "Add each to PLACES in evalweb/blobs/references.py, or to NO_BLOBS here."


@pytest.mark.django_db
def test_digests_are_found_inside_json_and_nothing_else_is():
    options = {"reference": None, "solution": "../x", "near_misses": [[C, A]], "other": C}
    Harness.objects.create(digest=C, files=A, agent_files={"AGENTS.md": {"blob": B, "executable": False}})
    Harness.objects.create(digest="bare")

    assert references.blobs_of_values(Inspection, {"options": options}) == {A}
    assert sorted(references.blobs_in_use()) == [A, B]
