from django.apps import apps

from evalweb.pushing.tables import LEFT_OUT, TABLES

FIX = "Push each, or leave it out with a reason, in evalweb/pushing/tables.py."


def test_every_model_and_field_is_pushed_or_left_out_on_purpose():
    ours = [model for model in apps.get_models() if model.__module__.startswith("evalweb.")]
    undecided = [
        model._meta.label
        for model in ours
        if model not in TABLES and not {model._meta.label, model._meta.app_label} & LEFT_OUT.keys()
    ]
    for model, table in TABLES.items():
        fields = {
            each.name for each in [*model._meta.fields, *model._meta.many_to_many] if not each.auto_created
        }
        undecided += [f"{table.label}.{name}" for name in fields ^ {*table.fields, *table.left_out}]

    assert undecided == [], FIX
    assert set(LEFT_OUT) <= {name for model in ours for name in (model._meta.label, model._meta.app_label)}
