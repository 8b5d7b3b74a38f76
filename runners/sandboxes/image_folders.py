"""A workspace that is a folder of the image: copied out once, and mounted back at the same path."""

import re
from pathlib import Path

from runners.sandboxes import docker_container
from runners.sandboxes.base import IMAGES_OWN, WORKSPACE, Needs, SandboxError
from runners.sandboxes.docker_engine import Engine
from runners.sandboxes.images import BUILD_TIMEOUT_S, Image

_SYSTEM = re.compile(
    r"/(bin|etc|home|lib|opt|run|sbin|usr|usr/bin|usr/local|var|(dev|proc|sys)(/.*)?)?|.*\s.*"
)
_NOT_THERE = re.compile(r"no such file|could not (be )?f(ou|i)nd", re.IGNORECASE)


def places(needs: Needs, image: Image) -> tuple[Path, Path]:
    """Where the workspace is mounted, and where commands start. They differ for a folder of the system."""
    start = Path(image.workdir if needs.workdir == IMAGES_OWN else needs.workdir or WORKSPACE)
    return WORKSPACE if _SYSTEM.fullmatch(str(start)) else start, start


def copy_out(engine: Engine, image: Image, folder: Path, destination: Path) -> None:
    """Into an empty `destination`, which stays so if the image has no such folder."""
    with docker_container.created(engine, image.id) as name:
        try:
            engine.call("cp", f"{name}:{folder}/.", str(destination), timeout_s=BUILD_TIMEOUT_S)
        except SandboxError as error:
            if not _NOT_THERE.search(str(error)) or any(destination.iterdir()):
                raise
