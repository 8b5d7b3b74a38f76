"""An experiment as Markdown, for a CI job's summary."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from evalweb.experiments.models import Experiment
from evalweb.reports import wording
from evalweb.reports.classes import by_class
from evalweb.reports.conversations import BOUNDARY_HEADINGS, boundaries, boundary_figures
from evalweb.reports.gate import gate
from evalweb.reports.summary import summarize
from runners.failures import InputError
from runners.textfiles import typed_path


def append_summary(file: Path, experiments: Sequence[Experiment]) -> None:
    """With no experiments it only shows, before a run, that the file can be written."""
    append_text(file, map(to_markdown, experiments))


def append_text(file: Path, paragraphs: Iterable[str]) -> None:
    try:
        typed_path(file).parent.mkdir(parents=True, exist_ok=True)
        with typed_path(file).open("a", encoding="utf-8") as summary:
            summary.writelines(f"\n{paragraph}\n" for paragraph in paragraphs)
    except OSError as error:
        raise InputError(
            f"The summary cannot be written to {file} ({error.strerror}). Name another file."
        ) from None


def to_markdown(experiment: Experiment) -> str:
    summary, trials = summarize(experiment), wording.trials_by_task(experiment)
    tasks = [
        [
            task.name,
            "".join(wording.SYMBOLS[state] for state, _ in trials[task.name]),
            *wording.task_figures(task),
            wording.remarks(task, trials[task.name]),
        ]
        for task in summary.tasks
    ]
    return "\n\n".join(
        [
            f"### {escaped(wording.title(experiment))}",
            f"{escaped(gate(summary).reason)} (`{experiment.pk}`)",
            _table(["Figure", "Value", ""], wording.figures(summary)),
            _table(["Task", "Trials", "Passed", "Cost", "Time", ""], tasks),
            *_boundaries(experiment),
            *([] if experiment.imported_from else _classes(experiment)),
        ]
    ).rstrip()


def _boundaries(experiment: Experiment) -> list[str]:
    rows = boundary_figures(boundaries(experiment))
    return [_table([each.capitalize() for each in BOUNDARY_HEADINGS], rows)] if rows else []


def _classes(experiment: Experiment) -> list[str]:
    classes, headings = by_class(experiment), [each.capitalize() for each in wording.CLASS_HEADINGS]
    return [_table(headings, wording.class_figures(classes)), wording.coverage(classes)]


def _table(headings: list[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *([escaped(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def escaped(text: str) -> str:
    one_line = "".join(letter for letter in " ".join(text.split()) if letter.isprintable())
    as_entities = one_line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*\[\]|~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", as_entities)
