"""Where suites lie in a project. Shell completion imports this, so it loads nothing else of ours."""

from pathlib import Path


def nearest_evals_folder(start: Path) -> Path | None:
    """`evals/` here or in a parent folder, looking no higher than the repository's root."""
    for folder in (start, *start.parents):
        if suite_folders(folder / "evals"):
            return folder / "evals"
        if (folder / ".git").exists():
            break
    return None


def suite_folders(evals: Path) -> list[Path]:
    return [folder for folder in subfolders(evals) if is_suite(folder)]


def is_suite(folder: Path) -> bool:
    return (folder / "suite.toml").exists() or (folder.parent.name == "evals" and (folder / "tasks").is_dir())


def subfolders(folder: Path) -> list[Path]:
    try:
        return sorted(each for each in folder.iterdir() if each.is_dir() and not each.name.startswith("."))
    except OSError:
        return []
