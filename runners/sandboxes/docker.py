"""A container for each box, through Docker or Podman. Its tools are the image's, not this machine's."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from runners import config
from runners.packages import Program
from runners.process import Checkpoint, Command, Exit, Sink, Transcript
from runners.sandboxes import image_folders, images, installs
from runners.sandboxes.base import HOME, SCRATCH, WORKSPACE, Box, Needs, Sandbox, SandboxError
from runners.sandboxes.docker_container import Container, remove_abandoned
from runners.sandboxes.docker_engine import Engine, Traits, find_engine
from runners.sandboxes.images_settings import VM_HOST, certificate_files, proxies
from runners.workspace.copies import Workspace
from runners.workspace.temporary import process_folder

# Enough for a package manager, to write in the host user's folders, and to end any user's process.
_CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "SETUID", "SETGID", "KILL")
_BRIDGE, _CERTIFICATES = Path("/run/bridge"), Path("/run/certificates")
_NOT_STATE = (HOME, SCRATCH, _BRIDGE, _CERTIFICATES, Path("/tmp"))
# Root works in a repository that is the host user's.
_GIT_CONFIG = "[include]\n\tpath = /etc/gitconfig\n[safe]\n\tdirectory = *\n"
_FORWARDERS = ("forwarder.py", "docker_forwarder.js")
_WITH_NODE = '{ "$1" "$2" "$3" "$4" </dev/null 2>/dev/null & } | read -r _; shift 4; exec "$@"'
_FIND_SECRETS = f"""cat >/dev/shm/secrets
find / -xdev \\( -path {WORKSPACE} -o -path {HOME} \\) -prune -o -type f -newer /dev/shm/started \\
    -exec grep -lF -f /dev/shm/secrets {{}} + 2>/dev/null
rm /dev/shm/secrets"""


def _mount(kind: str, target: Path, source: Path | None = None, *, writable: bool = False) -> str:
    fields = [f"type={kind}", f"target={target}", *([f"source={source}"] if source else [])]
    fields += [] if writable else ["readonly"]
    return "--mount=" + ",".join('"{}"'.format(field.replace('"', '""')) for field in fields)


class DockerBox(Box):
    def __init__(self, workspace: Workspace, needs: Needs, engine: Engine, cleanup: ExitStack) -> None:
        super().__init__(workspace, needs)
        if engine.traits.in_vm and not needs.network:
            raise SandboxError(
                "This engine runs in a virtual machine, as Docker Desktop does, where the bridge's socket "
                'cannot be mounted. So `"network": false` is not possible: remove it, or run on Linux.'
            )
        self._engine, self._image = engine, images.image_for(needs, engine)
        self.root, self._start = image_folders.places(needs, self._image)
        self._limits = replace(needs.limits, cpus=min(needs.limits.cpus, engine.traits.cpus))
        programs = needs.program.programs if needs.program else ()
        prefixes = {each.executable: installs.prefix_of(each, self._image.id) for each in programs}
        self._installed = {name: prefix for name, prefix in prefixes.items() if installs.version_in(prefix)}
        self._certificates = certificate_files(engine.host)
        self.env = self._variables()
        self._launcher: list[str] = []
        self._bridge = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=process_folder())))
        self._bridge.chmod(0o755)
        (self._bridge / "gitconfig").write_text(_GIT_CONFIG)
        (self._bridge / "gitconfig").chmod(0o644)

        own_folders = " ".join(map(str, [self.root, SCRATCH, *([] if needs.home else [HOME])]))
        keeper = [
            self.env["PATH"],
            own_folders,
            "bash",
            "python3",
            "node",
            *map(images.name_inside, programs),
        ]
        self._container = Container(engine, self._options(), needs.state or self._image.id, keeper)
        cleanup.callback(self._container.close)
        owner, self._found = self._container.wait_until_ready()
        # Root's files are handed back after each command, but a user's own HOME is not ours to go through.
        self._user = owner if needs.home else "0:0"
        self.shell = self.env["SHELL"] = self._found.get("bash", "/bin/sh")

    @property
    def start(self) -> Path:
        return self._start

    def _variables(self) -> dict[str, str]:
        variables = {"PATH": os.defpath, "LANG": "C.UTF-8", "TERM": "dumb"} | self._image.env
        variables |= proxies(self._engine) | {name: str(path) for name, path in self._shown_certificates()}
        variables |= {
            "HOME": str(HOME),
            "TMPDIR": "/tmp",
            "GIT_CONFIG_SYSTEM": str(_BRIDGE / "gitconfig"),
        } | dict(self.needs.env)
        installed = (str(images.INSTALLS / name / "bin") for name in self._installed)
        return variables | {"PATH": ":".join([variables["PATH"], *installed])}

    def _shown_certificates(self) -> list[tuple[str, Path]]:
        return [(name, _CERTIFICATES / f"{name}.pem") for name in self._certificates]

    def _options(self) -> list[str]:
        traits, limits, workspace = self._engine.traits, self._limits, self.workspace
        network = ["--network=host"] if traits.shares_loopback else []
        writable = {
            self.root: workspace.root,
            SCRATCH: workspace.scratch,
            HOME: self.needs.home or workspace.home,
        }
        return [
            *("--user=0:0", "--workdir=/", "--no-healthcheck", "--log-driver=none"),
            *("--cap-drop=ALL", *(f"--cap-add={name}" for name in _CAPABILITIES)),
            # With SELinux labels, showing a folder would mean relabelling the user's files.
            *("--security-opt=no-new-privileges", "--security-opt=label=disable"),
            # Podman would copy the proxy variables, and any password in them, into the container's record.
            *(["--http-proxy=false"] if traits.is_podman else []),
            *(f"--cpus={limits.cpus:g}", f"--pids-limit={limits.max_processes}"),
            *(f"--memory={limits.memory_mb}m", f"--memory-swap={limits.memory_mb}m"),
            *(network if self.needs.network else ["--network=none"]),
            *(_mount("bind", inside, source, writable=True) for inside, source in writable.items()),
            _mount("bind", _BRIDGE, self._bridge),
            *(_mount("bind", images.INSTALLS / name, prefix) for name, prefix in self._installed.items()),
            *(
                _mount("bind", inside, self._certificates[name])
                for name, inside in self._shown_certificates()
            ),
            *self._shared(),
        ]

    def _shared(self) -> Iterator[str]:
        """The task's mounts, and an empty folder over whatever is hidden in them or in a user's HOME."""
        private = {
            Path(self._engine.host.get("HOME", "/root")).resolve(),
            Path(tempfile.gettempdir()).resolve(),
        }
        hidden = {path.resolve() for path in self.needs.hidden}
        shown = {path: path.resolve() for path in self.needs.mounts}
        for path, real in shown.items():
            ours = (self.root, HOME, SCRATCH, _BRIDGE)
            in_the_way = any(path.is_relative_to(each) or each.is_relative_to(path) for each in ours)
            if not real.exists() or real in private or in_the_way:
                raise SandboxError(
                    f"`mounts` cannot show {path}: it is missing, or as wide as a home folder."
                )
            if real not in hidden:
                yield _mount("bind", path, real)
        shown |= {HOME: self.needs.home.resolve()} if self.needs.home else {}
        masks = {
            inside / folder.relative_to(real)
            for inside, real in shown.items()
            for folder in (hidden - {real} if inside == HOME else hidden | private)
            if folder.is_relative_to(real) and folder.is_dir()
        }
        for mask in masks:
            above = [folder for folder in mask.parents if folder in masks or folder in shown]
            if not (above and above[0] in masks):
                # Not a tmpfs: Podman fills one with what it covers.
                empty = Path(tempfile.mkdtemp(dir=self._bridge))
                for deeper in (path for path in shown if mask in path.parents):
                    place = empty / deeper.relative_to(mask)
                    place.parent.mkdir(parents=True, exist_ok=True)
                    place.mkdir(exist_ok=True) if deeper.is_dir() else place.touch()
                empty.chmod(0o755)
                yield _mount("bind", mask, empty)

    def locate(self, program: Program) -> str | None:
        return self._found.get(images.name_inside(program))

    def reach_bridge(self, url: str, unix_socket: Callable[[], Path]) -> str:
        traits, port = self._engine.traits, str(urlsplit(url).port)
        if traits.in_vm:
            return urlsplit(url)._replace(netloc=f"{VM_HOST}:{port}").geturl()
        if self.needs.network and traits.shares_loopback:
            return url
        # Nothing can be mounted into a running container, but a link to a socket is that socket.
        (self._bridge / "socket").unlink(missing_ok=True)
        (self._bridge / "socket").hardlink_to(unix_socket())
        for name in _FORWARDERS:
            shutil.copy(Path(__file__).with_name(name), self._bridge)
        for_python, for_node, socket = (str(_BRIDGE / name) for name in (*_FORWARDERS, "socket"))
        if python := self._found.get("python3"):
            self._launcher = [python, "-IS", for_python, socket, port]
        elif node := self._found.get("node"):
            self._launcher = ["/bin/sh", "-c", _WITH_NODE, "sh", node, for_node, socket, port]
        else:
            raise SandboxError(
                f"To reach the bridge without the host's network, the image {self._image.name} needs "
                "python3 or node on its PATH. Add one to it."
            )
        return url

    def run(
        self, command: Command, *, stdout: Sink, stderr: Sink | None = None, checkpoint: Checkpoint
    ) -> Exit:
        container, unset = self._container, self._image.env.keys() - command.env.keys()
        kills = container.out_of_memory_kills
        launched = replace(command, argv=[*self._launcher, *command.argv])
        exited = container.run(launched, self._user, unset, stdout, stderr, checkpoint)
        if container.out_of_memory_kills > kills:
            limit = f"{self._limits.memory_mb} MB (`memory_mb`)"
            (stderr or stdout)(f"\nOut of memory: a process was killed at the limit of {limit}.\n".encode())
        return exited

    def _changed_the_system(self) -> bool:
        changed = {Path(line[2:]) for line in self._engine.call("diff", self._container.name).splitlines()}
        # The engine itself touches /etc.
        deepest = changed - {Path("/etc"), *(folder for path in changed for folder in path.parents)}
        return any(not any(map(path.is_relative_to, (self.root, *_NOT_STATE))) for path in deepest)

    def save_state(self) -> str | None:
        if not self._changed_the_system():
            return None
        if lines := [line for secret in self.needs.secrets for line in secret.splitlines() if len(line) >= 8]:
            holding = Transcript(600)
            search = Command(
                ["/bin/sh", "-c", _FIND_SECRETS], self.root, self.env, 600, os.fsencode("\n".join(lines))
            )
            self.run(search, stdout=holding, checkpoint=self._engine.checkpoint)
            if holding.size:
                raise SandboxError(
                    f"Setup wrote a forwarded secret to {', '.join(holding.text.split())}, which would be "
                    "kept in an image. Write it under HOME instead, or have setup delete it."
                )
        return images.commit(self._engine, self._container.name)

    def describe(self) -> dict[str, Any]:
        installed = {name: installs.version_in(prefix) for name, prefix in self._installed.items()}
        return super().describe() | {
            "engine": Path(self._engine.traits.cli).name,
            "image": self._image.name,
            "image_id": self._image.id,
            "limits": asdict(self._limits),
            "installed": installed,
        }


class DockerSandbox(Sandbox):
    name = "docker"
    uses_host_tools = False

    def __init__(self) -> None:
        self._swept: set[Traits] = set()
        self._has: set[str] = set()

    def problem(self) -> str | None:
        try:
            find_engine(config.environment())
        except SandboxError as error:
            return str(error)
        return None

    def fingerprint(
        self, needs: Needs, host: Mapping[str, str], checkpoint: Checkpoint = lambda: None
    ) -> str:
        return images.image_for(needs, find_engine(host, checkpoint)).id

    def has_state(self, state: str | None) -> bool:
        return state is None or bool(images.inspect(find_engine(config.environment()), state))

    def lacks(self, needs: Needs, host: Mapping[str, str], checkpoint: Checkpoint) -> list[Program]:
        """Which of the agent's programs neither its image nor an earlier install provides."""
        assert needs.program
        image = self.fingerprint(needs, host, checkpoint)
        installed = {
            each.executable: installs.version_in(installs.prefix_of(each, image))
            for each in needs.program.programs
        }
        asked = repr((image, needs.env.get("PATH"), needs.mounts, installed))
        if asked in self._has:
            return []
        with self.open_empty(needs, host, checkpoint) as box:
            lacking = [each for each in needs.program.programs if not box.locate(each)]
        if not lacking:
            self._has.add(asked)
        return lacking

    @contextmanager
    def open(
        self,
        workspace: Workspace,
        needs: Needs,
        host: Mapping[str, str],
        checkpoint: Checkpoint = lambda: None,
    ) -> Iterator[Box]:
        engine = find_engine(host, checkpoint)
        if engine.traits not in self._swept:
            self._swept.add(engine.traits)
            remove_abandoned(engine)
        with ExitStack() as cleanup:
            yield DockerBox(workspace, needs, engine, cleanup)
