"""Harbor has no environment without a container. In this one a temporary folder stands in for `/`."""

import asyncio
import os
import re
import shutil
import tempfile
from pathlib import Path
from subprocess import PIPE

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

_HARBORS_FOLDERS = re.compile(
    r"""(?:^|(?<=[\s'"(=>]))(?=/(?:logs|tests|solution|runtime|installed-agent)\b)"""
)


class Folder(BaseEnvironment):
    capabilities = EnvironmentCapabilities()

    @staticmethod
    def type():
        return "folder"

    def _validate_definition(self):
        """Any will do: no image is built."""

    async def start(self, force_build):
        self._folder = tempfile.TemporaryDirectory(prefix="harbor-")
        for logs in ("/logs/agent", "/logs/artifacts", "/logs/verifier"):
            self._here(logs).mkdir(parents=True)

    async def stop(self, delete):
        self._folder.cleanup()

    async def exec(self, command, cwd=None, env=None, timeout_sec=None, user=None):
        top = self._folder.name
        variables = {**(env or {}), "PATH": os.defpath, "TOP": top}
        argv = ["bash", "-c", _HARBORS_FOLDERS.sub(top, command)]
        shell = await asyncio.create_subprocess_exec(*argv, cwd=top, env=variables, stdout=PIPE, stderr=PIPE)
        printed, complained = map(bytes.decode, await shell.communicate())
        return ExecResult(return_code=shell.returncode, stdout=printed, stderr=complained)

    async def upload_file(self, source_path, target_path):
        _copy(source_path, self._here(target_path))

    async def upload_dir(self, source_dir, target_dir):
        _copy(source_dir, self._here(target_dir))

    async def download_file(self, source_path, target_path):
        _copy(self._here(source_path), target_path)

    async def download_dir(self, source_dir, target_dir):
        _copy(self._here(source_dir), target_dir)

    def _here(self, path):
        return Path(self._folder.name, str(path).lstrip("/"))


def _copy(source, target):
    if Path(source).is_dir():
        shutil.copytree(source, target, dirs_exist_ok=True)
    else:
        shutil.copy(source, target)
