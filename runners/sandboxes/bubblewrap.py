"""Linux namespaces through `bwrap`. It is an allow-list: what is not mounted here does not exist inside."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from runners import process
from runners.process import Checkpoint, Command, Exit, Sink
from runners.sandboxes import installs, toolchains
from runners.sandboxes.base import HOME, SCRATCH, WORKSPACE, Box, Needs, Sandbox, SandboxError
from runners.sandboxes.environment import host_tools_environment, paths_named_in
from runners.workspace.copies import Workspace

_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--die-with-parent", "--cap-drop", "ALL"),
    *("--uid", "1000", "--gid", "1000", "--hostname", "sandbox"),
)
_SYSTEM = ("usr", "bin", "sbin", "lib", "lib32", "lib64", "nix/store")
# Not all of /etc: when root runs evalweb, the sandbox's user owns /etc/shadow.
_ETC = (
    *(
        "alternatives",
        "ld.so.*",
        "localtime",
        "timezone",
        "os-release",
        "debian_version",
        "mime.types",
        "fonts",
    ),
    *("hosts", "resolv.conf", "nsswitch.conf", "host.conf", "gai.conf", "protocols", "services"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "pki/ca-trust", "pki/tls/certs"),
    *("pki/tls/cert.pem", "crypto-policies", "java*", "python3*", "maven/m2.conf", "maven/logging", "php"),
)
_ACCOUNTS = {"passwd": f"agent:x:1000:1000::{HOME}:/bin/sh\n", "group": "agent:x:1000:\n"}
_OURS = (WORKSPACE, HOME, SCRATCH, Path("/proc"), Path("/dev"), Path("/run/bridge"))
_TMP, _SOCKET, _FORWARDER = Path("/tmp"), Path("/run/bridge/socket"), Path("/run/bridge/forwarder.py")

Mount = tuple[str, Path, Path]
"""bwrap's option, the host's path, and the path inside."""


@cache
def _system() -> tuple[list[str], list[Mount]]:
    links, mounts = [], []
    for path in (Path("/", name) for name in _SYSTEM):
        if path.is_symlink():
            links += ["--symlink", os.readlink(path), str(path)]
        elif path.exists():
            mounts.append(("--ro-bind", path, path))
    settings = (path for pattern in _ETC for path in Path("/etc").glob(pattern) if os.access(path, os.R_OK))
    return links, mounts + [("--ro-bind", path, path) for path in settings]


@lru_cache(maxsize=256)
def _complaint(arguments: tuple[str, ...]) -> str | None:
    try:
        tried = subprocess.run(
            [*arguments, "/bin/sh", "-c", ":"], env={}, capture_output=True, start_new_session=True
        )
    except OSError as error:
        return str(error)
    return tried.stderr.decode(errors="replace").strip() or "it failed silently" if tried.returncode else None


def _as_arguments(mounts: Iterable[Mount]) -> Iterator[str]:
    # Shallow paths first, so that what is deeper shows through a mask, and a mask covers what is above it.
    for option, source, inside in sorted(mounts, key=lambda mount: len(mount[2].parts)):
        yield from (option, str(inside)) if option == "--tmpfs" else (option, str(source), str(inside))


def _within(path: Path, folder: Path) -> bool:
    """`is_relative_to` for absolute paths, and far quicker: each command asks it of every pair of mounts."""
    return path.parts[: len(folder.parts)] == folder.parts


def _start(program: str) -> list[str]:
    bare = [program, *_ISOLATION, *_system()[0]]
    # Nested user namespaces widen what the kernel exposes. bwrap can forbid them since 0.8.
    strict = [*bare, "--disable-userns"]
    return bare if _complaint((*strict, *_as_arguments(_system()[1]))) else strict


class BubblewrapBox(Box):
    def __init__(self, workspace: Workspace, needs: Needs, host: Mapping[str, str], bwrap: str) -> None:
        super().__init__(workspace, needs)
        self._bwrap, self._users_home = bwrap, Path(host.get("HOME", "/root"))
        self.shell = shutil.which("bash", path=os.defpath) or "/bin/sh"
        tools = host_tools_environment(host)
        account = {
            "HOME": str(HOME),
            "TMPDIR": str(_TMP),
            "USER": "agent",
            "LOGNAME": "agent",
            "SHELL": self.shell,
        }
        self.env = tools | account | dict(needs.env)
        self._tools = {*toolchains.toolchains_on(tools["PATH"], self._users_home), *paths_named_in(tools)}
        self.env["PATH"] = installs.search_path(self.env["PATH"], needs.program)
        self._installed = installs.on_host(needs.program)
        for prefix in self._installed:
            self._tools |= toolchains.install_of(prefix / "venv/bin/python", self._users_home)
        # Toolchains do live in these two, so they are only masked, where `needs.hidden` also keeps tools out.
        self._private = {self._users_home.resolve(), Path(tempfile.gettempdir()).resolve()} - {Path("/")}
        hidden = {path.resolve() for path in needs.hidden}
        self._hidden = {
            path for path in hidden if not any(each.is_relative_to(path) for each in self._private)
        }
        self._bridge: list[Mount] = []
        self._launcher: list[str] = []
        for name, text in _ACCOUNTS.items():
            (workspace.folder / name).write_text(text)

    def reach_bridge(self, url: str, unix_socket: Callable[[], Path]) -> str:
        if not self.needs.network:
            python = Path(sys.executable).resolve()
            self._tools |= toolchains.install_of(python, self._users_home)
            forwarder = Path(__file__).with_name("forwarder.py")
            self._bridge = [("--ro-bind", unix_socket(), _SOCKET), ("--ro-bind", forwarder, _FORWARDER)]
            self._launcher = [str(python), "-IS", str(_FORWARDER), str(_SOCKET), str(urlsplit(url).port)]
        return url

    def run(
        self, command: Command, *, stdout: Sink, stderr: Sink | None = None, checkpoint: Checkpoint
    ) -> Exit:
        # The variables go in through bwrap's own environment: on a command line every user could read them.
        argv = [
            *self._arguments(Path(command.argv[0])),
            "--chdir",
            str(command.cwd),
            "--",
            *self._launcher,
            *command.argv,
        ]
        outside = replace(command, argv=argv, cwd=Path("/"))
        return process.run(outside, stdout=stdout, stderr=stderr, checkpoint=checkpoint)

    def check(self) -> None:
        """Fail now, since later a failure of bwrap's would look just like one of the command's."""
        if not (self.needs.mounts or self.needs.home):
            return
        shown = [*self._visible(Path(self.shell)), *(inside for _, _, inside in _system()[1])]
        for path in self.needs.mounts:
            if not (path.exists() and any(map(path.is_relative_to, shown))):
                raise SandboxError(
                    f"`mounts` cannot show {path}: it is missing, or as wide as a home folder."
                )
        if said := _complaint(tuple(self._arguments(Path(self.shell)))):
            raise SandboxError(said)

    def _arguments(self, program: Path) -> list[str]:
        workspace = self.workspace
        shared = [*_system()[1], *(("--ro-bind", path, path) for path in self._visible(program))]
        shared += [("--bind", self.needs.home, HOME)] if self.needs.home else []
        own: list[Mount] = [
            ("--bind", workspace.root, WORKSPACE),
            ("--bind", workspace.scratch, SCRATCH),
            ("--bind", workspace.tmp, _TMP),
            *([] if self.needs.home else [("--bind", workspace.home, HOME)]),
            *(("--ro-bind", workspace.folder / name, Path("/etc", name)) for name in _ACCOUNTS),
        ]
        return [
            *_start(self._bwrap),
            *(["--share-net"] if self.needs.network else []),
            *("--proc", "/proc", "--remount-ro", "/proc", "--dev", "/dev"),
            *_as_arguments([*own, *shared, *self._masks(shared), *self._bridge]),
            *("--remount-ro", "/"),
        ]

    def _visible(self, program: Path) -> list[Path]:
        tools = self._tools | toolchains.install_of(program, self._users_home)
        asked = {*self.needs.mounts, *self._installed, program, program.resolve()}
        allowed = {
            path for path in tools if not self._is_hidden(path) or toolchains.is_dependency_folder(path)
        }
        chosen = [Path("/", name) for name in _SYSTEM] + [inside for _, _, inside in _system()[1]]
        first = len(chosen)
        for path in sorted(allowed | asked, key=lambda path: len(path.parts)):
            too_wide = path.resolve() in self._private or any(_within(ours, path) for ours in (*_OURS, _TMP))
            if too_wide or any(_within(path, ours) for ours in _OURS) or not os.access(path, os.F_OK):
                continue
            # Inside another mount it shows already, unless a mask lies between the two.
            above = [folder for folder in chosen if _within(path, folder)]
            masked = (folder for folder in self._hidden | self._private if _within(path, folder))
            if not above or any(_within(folder, above[-1]) for folder in masked):
                chosen.append(path)
        return chosen[first:]

    def _is_hidden(self, path: Path) -> bool:
        return any(map(path.resolve().is_relative_to, self._hidden))

    def _masks(self, shared: list[Mount]) -> Iterator[Mount]:
        for option, source, inside in shared:
            real = source.resolve()
            for folder in self._hidden if option == "--bind" else self._hidden | self._private:
                if _within(folder, real) and toolchains.exists(folder):
                    yield "--tmpfs", folder, inside / folder.relative_to(real)


class BubblewrapSandbox(Sandbox):
    name = "bubblewrap"

    def problem(self) -> str | None:
        if sys.platform != "linux":
            return "bubblewrap needs Linux. Use the docker sandbox."
        if not (bwrap := shutil.which("bwrap")):
            return "`bwrap` is not on PATH. Install it: apt install bubblewrap"
        if said := _complaint((*_start(bwrap), "--proc", "/proc", *_as_arguments(_system()[1]))):
            return f"bubblewrap cannot start here ({said}). Allow user namespaces, or use the docker sandbox."
        return None

    def open(
        self,
        workspace: Workspace,
        needs: Needs,
        host: Mapping[str, str],
        checkpoint: Checkpoint = lambda: None,
    ) -> AbstractContextManager[Box]:
        if problem := self.problem():
            raise SandboxError(problem)
        box = BubblewrapBox(workspace, needs, host, shutil.which("bwrap") or "")
        box.check()
        return nullcontext(box)
