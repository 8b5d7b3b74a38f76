"""One interface for where agents, setup commands and verifiers run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from runners.packages import Program
from runners.process import Checkpoint, Command, Exit, Sink
from runners.workspace.copies import Workspace

# Every isolating sandbox shows a trial's folders at these paths, which is why a tree can be set up once.
WORKSPACE, HOME, SCRATCH = Path("/workspace"), Path("/home/agent"), Path("/run/evalweb")
IMAGES_OWN = "image"


class SandboxError(OSError):
    """The sandbox itself failed. Nothing that runs inside it can cause this."""


@dataclass(frozen=True)
class Limits:
    cpus: float = 2
    memory_mb: int = 4096
    max_processes: int = 4096


@dataclass(frozen=True)
class BuildContext:
    """A tree archive with a Dockerfile at its top."""

    digest: str
    open: Callable[[], IO[bytes]]


@dataclass(frozen=True)
class Needs:
    """What a task and its agent ask of a sandbox."""

    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    network: bool = True
    mounts: tuple[Path, ...] = ()
    """Host paths to show read-only, each at its own path."""
    hidden: tuple[Path, ...] = ()
    """Host folders that hold answers or other people's trials. They stay unseen even inside a mount."""
    home: Path | None = None
    """A HOME of the user's, in place of the workspace's fresh one."""
    program: Program | None = None
    """The agent that will run; None for setup and verifiers."""
    state: str | None = None
    """What `Box.save_state` returned after setup."""
    secrets: tuple[str, ...] = field(default=(), repr=False)
    """Values in `env` that no saved state may hold."""
    image: str | None = None
    build_context: BuildContext | None = None
    workdir: str | None = None
    """The folder of the image that the workspace stands in for: a path, or IMAGES_OWN for its WORKDIR."""
    limits: Limits = Limits()
    """These four are for containers alone."""


class Box(ABC):
    """A sandbox, opened on one workspace. Files last between its commands; processes do not."""

    root, home, scratch = WORKSPACE, HOME, SCRATCH
    """The workspace's folders, as a command sees them."""
    env: dict[str, str]
    """The variables that every command should start with."""
    shell: str
    """bash where there is one, since people write `source` and `[[`."""

    def __init__(self, workspace: Workspace, needs: Needs) -> None:
        self.workspace, self.needs = workspace, needs

    @property
    def start(self) -> Path:
        """Where commands start, short of the task's `cwd`."""
        return self.root

    @abstractmethod
    def run(
        self, command: Command, *, stdout: Sink, stderr: Sink | None = None, checkpoint: Checkpoint
    ) -> Exit:
        """The command's paths are those inside. When it returns, no process that it started is alive."""

    def locate(self, program: Program) -> str | None:
        return program.locate(self.env.get("PATH"))

    def reach_bridge(self, url: str, unix_socket: Callable[[], Path]) -> str:
        """Let later commands reach the bridge, which is on the host's loopback. Returns its URL inside."""
        return url

    def save_state(self) -> str | None:
        """Keep what commands changed outside the workspace and HOME, where they can change anything."""
        return None

    def describe(self) -> dict[str, Any]:
        """For the record: what else, beside its name, made this sandbox what it was."""
        return {"network": self.needs.network, "mounts": [str(path) for path in self.needs.mounts]}


class Sandbox(ABC):
    name: str
    isolated = True
    uses_host_tools = True

    def problem(self) -> str | None:
        """Why it does not work on this machine, and the fix."""
        return None

    def fingerprint(
        self, needs: Needs, host: Mapping[str, str], checkpoint: Checkpoint = lambda: None
    ) -> str:
        """Changes when a tree that was set up in it earlier can no longer be trusted to work."""
        return host.get("PATH", "")

    def has_state(self, state: str | None) -> bool:
        """Whether what `Box.save_state` returned earlier is still there."""
        return True

    @abstractmethod
    def open(
        self,
        workspace: Workspace,
        needs: Needs,
        host: Mapping[str, str],
        checkpoint: Checkpoint = lambda: None,
    ) -> AbstractContextManager[Box]:
        """`host` is this machine's variables. Raises SandboxError."""

    @contextmanager
    def open_empty(
        self, needs: Needs, host: Mapping[str, str], checkpoint: Checkpoint = lambda: None
    ) -> Iterator[Box]:
        """On a workspace of its own, which has no files and is discarded afterwards."""
        workspace = Workspace.create()
        try:
            workspace.root.mkdir()
            with self.open(workspace, needs, host, checkpoint) as box:
                yield box
        finally:
            workspace.discard()
