"""What a task asks of its sandbox."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from django.conf import settings

from evalweb.blobs import store
from evalweb.catalog import harbor
from evalweb.catalog.models import TaskVersion
from evalweb.experiments.credentials import forwarded_secrets
from runners.exporter_keys import EXPORTER_KEYS
from runners.judges.settings import JUDGE_PREFIXES
from runners.sandboxes.base import BuildContext, Limits, Needs
from runners.textfiles import typed_path

# They open every task's hidden tests.
_STORE_KEYS = ("EVALWEB_DATABASE_URL", "EVALWEB_REDIS_URL", "EVALWEB_BLOB_URL", "EVALWEB_SECRET_KEY")


def forwardable(host: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in host.items()
        if not name.startswith(JUDGE_PREFIXES) and name not in (*EXPORTER_KEYS, *_STORE_KEYS)
    }


def needs_of(version: TaskVersion, host: Mapping[str, str]) -> Needs:
    spec, context = version.spec, version.build_context
    given = forwardable(host)
    own = harbor.filled(spec.env, given) if spec.harbor else spec.env
    return Needs(
        env={name: given[name] for name in spec.pass_env if name in given} | own,
        network=spec.network,
        mounts=tuple(typed_path(path) for path in spec.mounts),
        hidden=(settings.EVALWEB_HOME, *store.shared_folders(), *map(Path, version.task.origins)),
        secrets=tuple(forwarded_secrets(version, None, host).values()),
        image=spec.image,
        workdir=spec.workdir,
        build_context=BuildContext(context, partial(store.open_blob, context)) if context else None,
        limits=Limits(spec.cpus, spec.memory_mb, spec.max_processes),
    )
