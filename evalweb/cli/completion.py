"""What the shell offers after Tab. Nothing here may print, fail, or change the store."""

from pathlib import Path

from evalweb.catalog import layout


def agents() -> list[str]:
    from runners.agents import agent_names

    return agent_names()


def sandboxes() -> list[str]:
    from runners.sandboxes import sandbox_names

    return sandbox_names()


def suites() -> list[str]:
    return [folder.name for folder in _suite_folders()]


def tasks() -> list[str]:
    return sorted({task.name for suite in _suite_folders() for task in layout.subfolders(suite / "tasks")})


def experiments() -> list[tuple[str, str]]:
    """The newest, each with its suite."""
    from django.db import DatabaseError

    from evalweb.core.startup import set_up_django
    from runners.config import data_home
    from runners.failures import InputError

    offered = [("latest", "the newest")]
    try:
        if data_home().is_dir():
            set_up_django()
            from evalweb.experiments.models import Experiment

            offered += Experiment.objects.order_by("-pk").values_list("pk", "suite__name")[:30]
    except (DatabaseError, InputError, OSError):
        pass
    return offered


def _suite_folders() -> list[Path]:
    try:
        evals = layout.nearest_evals_folder(Path.cwd())
        return layout.suite_folders(evals) if evals else []
    except OSError:
        return []
