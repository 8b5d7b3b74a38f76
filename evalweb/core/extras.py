"""How to add an optional extra to this installation."""

import shlex
import sys
from importlib.util import find_spec


def install_command(extra: str) -> str:
    """It names this Python and the extra's own packages, so it works wherever evalweb came from."""
    from importlib.metadata import requires

    declared = (line.partition(";") for line in requires("evalweb") or [])
    packages = [package.strip() for package, _, marker in declared if extra in shlex.split(marker)]
    if find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", *packages])
    # uv makes environments without pip.
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, *packages])
