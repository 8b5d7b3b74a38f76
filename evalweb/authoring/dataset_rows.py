"""A benchmark's rows, from a local file or from the Hugging Face hub. Only what is asked for is read."""

import importlib.util
import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO, Any

from evalweb.core import extras
from evalweb.core.formats import some_of
from runners import config
from runners.failures import InfrastructureError, InputError
from runners.textfiles import likely_encodings, parse_json, shown, typed_path

Row = dict[str, Any]

_SUFFIXES = (".parquet", ".jsonl", ".ndjson", ".json")
_HUB_NAME = re.compile(r"(?P<name>\w[\w.-]*/\w[\w.-]*)(?P<folder>(/\w[\w.-]*)*)(:(?P<split>\w+))?")
_USUAL_FOLDERS = ("data", "main", "default")
_BATCH_ROWS, _HEAD_BYTES, _BLOCK_BYTES = 64, 4096, 1 << 20


def read_rows(source: str, *, limit: int | None = None) -> Iterator[Row]:
    """`source` is a JSONL, JSON or Parquet file, or `OWNER/NAME[/FOLDER][:SPLIT]`. The split is `test`."""
    path = typed_path(source).absolute()
    on_hub = _HUB_NAME.fullmatch(source)
    if on_hub and not path.exists() and not source.lower().endswith((*_SUFFIXES, ".csv", ".gz")):
        rows = _from_hub(on_hub["name"], on_hub["folder"].strip("/"), on_hub["split"] or "test")
    else:
        rows = _from_file(path)
    count = 0
    for row in islice(rows, limit):
        count += 1
        yield row
    if not count:
        raise InputError(f"{source}: holds no row.")


def _from_file(path: Path) -> Iterator[Row]:
    try:
        with path.open("rb") as stream:
            yield from _rows(stream, shown(path))
    except OSError as error:
        raise InputError(
            f"{shown(path)}: cannot be read ({error.strerror}). "
            "Name a JSONL or Parquet file, or a Hugging Face dataset as OWNER/NAME."
        ) from None


def _rows(stream: IO[bytes], source: str) -> Iterator[Row]:
    head = stream.read(_HEAD_BYTES)
    stream.seek(0)
    if head.startswith(b"version https://git-lfs"):
        raise InputError(f"{source}: is only a Git LFS pointer. Fetch the file with `git lfs pull`.")
    if head.startswith(b"PAR1"):
        return _parquet_rows(stream, source)
    return _json_rows(io.TextIOWrapper(stream, next(likely_encodings(head))), source)


def _parquet_rows(stream: IO[bytes], source: str) -> Iterator[Row]:
    _need("pyarrow", f"{source}: is a Parquet file")
    import pyarrow
    import pyarrow.parquet

    try:
        for batch in pyarrow.parquet.ParquetFile(stream).iter_batches(_BATCH_ROWS, use_threads=False):
            yield from batch.to_pylist()
    except pyarrow.ArrowException as error:
        raise InputError(f"{source}: is not a whole Parquet file ({error}). Download it again.") from None


def _json_rows(text: IO[str], source: str) -> Iterator[Row]:
    try:
        for number, saved in enumerate(text, 1):
            if not (line := saved.lstrip("\ufeff").strip()):
                continue
            if line.startswith("["):
                found = parse_json("\n" * (number - 1) + f"{line}\n{text.read()}", source=source)
            else:
                found = [json.loads(line)]
            if not all(isinstance(row, dict) for row in found):
                raise ValueError
            yield from found
    except UnicodeError:
        raise InputError(f"{source}: is neither Parquet nor UTF-8 text. Unpack it, or save it so.") from None
    except (ValueError, RecursionError):
        raise InputError(f"{source}:{number}: is not a JSON object. Each line must be one row.") from None


def _from_hub(name: str, folder: str, split: str) -> Iterator[Row]:
    _need("huggingface_hub", f"There is no file {name}, so it is taken for a Hugging Face dataset")
    import httpx2
    from huggingface_hub import HfFileSystem

    host, root = config.environment(), f"datasets/{name}"
    hub = HfFileSystem(endpoint=host.get("HF_ENDPOINT"), token=host.get("HF_TOKEN"), skip_instance_cache=True)
    try:
        files = [PurePosixPath(path).relative_to(root) for path in hub.find(root)]
        if not files:
            raise FileNotFoundError
        for file in _files_of_split(files, name, folder, split):
            with hub.open(f"{root}/{file}", "rb", block_size=_BLOCK_BYTES) as stream:
                yield from _rows(stream, f"{name}/{file}")
    except (OSError, ValueError, httpx2.HTTPError) as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if isinstance(error, FileNotFoundError | ValueError) or status in (401, 403, 404):
            raise InputError(
                f"{name} is no file here, and {hub.endpoint} shows no dataset of that name. "
                "Check its spelling; a private or gated one needs HF_TOKEN."
            ) from None
        raise InfrastructureError(
            f"{name} could not be read from {hub.endpoint} ({status or type(error).__name__}). "
            "Try again, or download a file of it and name that."
        ) from None


def _files_of_split(files: list[PurePosixPath], name: str, folder: str, split: str) -> list[PurePosixPath]:
    data = [file for file in files if file.suffix in _SUFFIXES]
    fitting = [
        file
        for file in data
        if file.is_relative_to(folder) and split.lower() in re.split(r"[-_./]", str(file).lower())
    ]
    if not fitting:
        raise InputError(
            f'{name} has no JSONL or Parquet file of the split "{split}"{f" in {folder}" if folder else ""}. '
            f"Choose one as {name}[/FOLDER]:SPLIT. It has: {some_of([*map(str, data)]) or 'none'}."
        )
    folders = sorted({file.parent for file in fitting})
    usual = [each for each in folders if str(each) == folder or each.name in _USUAL_FOLDERS]
    if len(folders) > 1 and len(usual) != 1:
        raise InputError(f"{name} has several parts. Choose: {some_of([f'{name}/{f}' for f in folders])}.")
    chosen = sorted(file for file in fitting if file.parent == (usual or folders)[0])
    # The same rows may be there in two formats.
    suffix = min((file.suffix for file in chosen), key=_SUFFIXES.index)
    return [file for file in chosen if file.suffix == suffix]


def _need(module: str, why: str) -> None:
    if not importlib.util.find_spec(module):
        raise InputError(
            f"{why}. Reading that needs the `datasets` extra: {extras.install_command('datasets')}"
        )
