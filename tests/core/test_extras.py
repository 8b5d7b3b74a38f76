import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from evalweb.core import extras

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize("extra", ["team", "otel", "datasets"])
@pytest.mark.parametrize(
    ("has_pip", "installer"),
    [
        (True, [sys.executable, "-m", "pip", "install"]),
        (False, ["uv", "pip", "install", "--python", sys.executable]),
    ],
)
def test_the_command_installs_the_extras_packages_into_this_python(monkeypatch, extra, has_pip, installer):
    monkeypatch.setattr(extras, "find_spec", lambda name: has_pip)

    command = shlex.split(extras.install_command(extra))

    assert command == [*installer, *PROJECT["optional-dependencies"][extra]]
