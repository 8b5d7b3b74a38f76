"""The images that containers start from: pulled, built from a task's Dockerfile, or with an agent added."""

import hashlib
import json
import re
import secrets
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from runners import config
from runners.packages import Program
from runners.process import Sink
from runners.sandboxes import docker_container, installs
from runners.sandboxes.base import BuildContext, Needs, SandboxError
from runners.sandboxes.docker_engine import Engine
from runners.sandboxes.images_settings import certificates, proxies, write_registry_settings
from runners.textfiles import read_text
from runners.workspace import trees
from runners.workspace.temporary import process_folder

DEFAULT_IMAGE = "python:3.12-bookworm"
INSTALLS = Path("/opt/evalweb")
BUILD_TIMEOUT_S = 3600
_REGISTRY_ARGUMENTS = ("NPM_CONFIG_REGISTRY", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL")
_DOCKERFILE = """\
# {name} on top of any image: `evalweb image build {name} --base IMAGE`, or build this file in its folder.
ARG BASE={base}
FROM ${{BASE}} AS install
ARG DRAFT=by-hand
LABEL evalweb.draft=${{DRAFT}}
USER root
COPY . /tmp/evalweb
RUN sh /tmp/evalweb/install.sh --in-image {arguments}

FROM ${{BASE}}
COPY --from=install {prefix} {prefix}
ENV PATH=${{PATH}}:{prefix}/bin
"""


@dataclass(frozen=True)
class Image:
    name: str
    id: str
    env: dict[str, str]
    workdir: str


def image_for(needs: Needs, engine: Engine) -> Image:
    """The task's image, which is pulled or built if the engine does not have it yet."""
    if needs.build_context:
        return _of_task(engine, needs.build_context)
    name = needs.image or engine.host.get("EVALWEB_IMAGE") or DEFAULT_IMAGE
    if image := inspect(engine, name):
        return image
    try:
        engine.call("pull", "--quiet", "--", name, timeout_s=BUILD_TIMEOUT_S)
    except SandboxError as error:
        fix = "Check its name, or choose another with `image` in task.json or EVALWEB_IMAGE."
        raise SandboxError(f"The image {name} is not here and could not be pulled. {fix} {error}") from None
    return _made(engine, name)


def inspect(engine: Engine, name: str) -> Image | None:
    try:
        found = json.loads(engine.call("image", "inspect", "--", name))[0]
    except SandboxError:
        return None
    settings = found.get("Config") or {}
    variables = (entry.partition("=") for entry in settings.get("Env") or [])
    env = {key: value for key, _, value in variables}
    return Image(
        name, "sha256:" + found["Id"].removeprefix("sha256:"), env, settings.get("WorkingDir") or "/"
    )


def commit(engine: Engine, container: str) -> str:
    name = f"localhost/evalweb/set-up:{secrets.token_hex(8)}"
    # Nothing runs in it, and a rootless engine may be unable to pause it.
    engine.call("commit", "--pause=false", container, name, timeout_s=BUILD_TIMEOUT_S)
    return name


def name_inside(program: Program) -> str:
    """An agent that runs on evalweb's own Python runs on the image's."""
    return "python3" if program.executable == sys.executable else program.executable


def dockerfile_of(program: Program) -> str:
    prefix = INSTALLS / program.executable
    arguments = shlex.join(installs.script_arguments(program, prefix))
    return _DOCKERFILE.format(name=program.name, base=DEFAULT_IMAGE, arguments=arguments, prefix=prefix)


def with_agent(
    engine: Engine, base: Image, program: Program, timeout_s: float | None, show: Sink | None = None
) -> Image:
    """The base with the program installed, built once."""
    dockerfile, draft = dockerfile_of(program), secrets.token_hex(8)
    recipe = hashlib.sha256(f"{base.id}{dockerfile}{installs.SCRIPT.read_text()}".encode()).hexdigest()
    name = f"localhost/evalweb/{re.sub('[^a-z0-9]+', '-', program.name.lower()).strip('-')}:{recipe[:16]}"
    with _building(engine, name) as context:
        if context:
            shutil.copy(installs.SCRIPT, context)
            (context / "Dockerfile").write_text(dockerfile)
            write_registry_settings(engine, context)
            arguments = [f"--build-arg=BASE={base.name}", f"--build-arg=DRAFT={draft}"]
            try:
                _build(engine, name, context, arguments, timeout_s or installs.time_limit(program), show)
            except SandboxError as error:
                what = f"{installs.requirement(program)} could not be installed on {base.name}"
                raise SandboxError(f"{what} (its time limit is `install_timeout_s`). {error}") from None
            finally:
                _remove_draft(replace(engine, checkpoint=lambda: None), draft)
    return _made(engine, name)


def _remove_draft(engine: Engine, draft: str) -> None:
    """The first stage holds the registry settings, and so any token."""
    with suppress(SandboxError):
        listed = engine.call("images", "--all", "--quiet", "--filter", f"label=evalweb.draft={draft}")
        # By force, since a build that was stopped leaves containers on them.
        if stages := listed.split():
            engine.call("rmi", "--force", *stages)


def install(
    engine: Engine, base: Image, program: Program, timeout_s: float | None, show: Sink | None = None
) -> Image:
    """Copies the install out of its layer, so that it can be mounted over whatever a task's setup made."""
    image = with_agent(engine, base, program, timeout_s, show)
    prefix = installs.prefix_of(program, base.id)
    with installs.locked(prefix, engine.checkpoint):
        if not installs.version_in(prefix):
            with tempfile.TemporaryDirectory(dir=prefix.parent, prefix="draft-") as draft:
                with docker_container.created(engine, image.id) as name:
                    engine.call("cp", f"{name}:{INSTALLS / program.executable}", f"{draft}/copy")
                trees.remove(prefix)
                Path(draft, "copy").rename(prefix)
    return image


def _of_task(engine: Engine, source: BuildContext) -> Image:
    name = f"localhost/evalweb/task:{source.digest[:32]}"
    if image := inspect(engine, name):
        return image
    with _building(engine, name) as context:
        if context:
            with source.open() as archive:
                trees.unpack(archive, context)
            if trees.leads_out(context, "Dockerfile"):
                raise SandboxError(
                    "The task's Dockerfile is a link that leads out of its folder. Make it a file."
                )
            trees.write_file(context, "Dockerfile", read_text(context / "Dockerfile").encode())
            trees.write_file(context, "evalweb-ca.crt", certificates(engine.host))
            (context / "evalweb-ca.crt").chmod(0o644)
            given = proxies(engine) | {
                key: engine.host[key] for key in _REGISTRY_ARGUMENTS if key in engine.host
            }
            # By name alone: the values, which may hold passwords, stay off the command line.
            arguments = [f"--build-arg={key}" for key in given]
            try:
                _build(
                    replace(engine, host={**engine.host, **given}), name, context, arguments, BUILD_TIMEOUT_S
                )
            except SandboxError as error:
                raise SandboxError(f"The task's Dockerfile does not build. {error}") from None
    return _made(engine, name)


@contextmanager
def _building(engine: Engine, name: str) -> Iterator[Path | None]:
    """An empty folder to build from, or None if the image is there. Others who want it wait."""
    with installs.locked(config.data_home() / "cache/images" / name.rpartition(":")[2], engine.checkpoint):
        if inspect(engine, name):
            yield None
            return
        folder = Path(tempfile.mkdtemp(dir=process_folder()))
        try:
            yield folder
        finally:
            trees.remove(folder)


def _build(
    engine: Engine, name: str, context: Path, arguments: list[str], timeout_s: float, show: Sink | None = None
) -> None:
    network = ["--network=host"] if engine.traits.shares_loopback else []
    engine.call(
        "build",
        "--force-rm",
        "--tag",
        name,
        *network,
        *arguments,
        str(context),
        timeout_s=timeout_s,
        show=show,
    )


def _made(engine: Engine, name: str) -> Image:
    if image := inspect(engine, name):
        return image
    raise SandboxError(
        f"The engine does not have the image {name} that it just made. Check its disk and builder."
    )
