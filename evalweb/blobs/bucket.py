"""Blobs as objects in an S3-compatible bucket."""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any
from urllib.parse import parse_qsl, unquote, urlsplit

from evalweb.blobs.places import (
    Entry,
    StoreUnreachable,
    StoreUnusable,
    T,
    digest_of,
    name_of,
    patiently,
)
from evalweb.core import extras
from runners.config import environment

_IN_MEMORY = 1 << 20
_FORM = (
    "Write s3://KEY:SECRET@BUCKET/PREFIX?endpoint=https://HOST&region=REGION, with special characters in the "
    "secret percent-encoded."
)


class Bucket:
    def __init__(self, url: str) -> None:
        try:
            import boto3
            from botocore.config import Config
        except ImportError:
            raise StoreUnusable(f"S3 needs the team extra: {extras.install_command('team')}") from None
        # No message quotes the URL: where it is malformed, any part may be the secret.
        found = re.fullmatch(r"s3://(?:([^:@/?]+):([^@?]+)@)?([\w.-]+)(/[^?@]*)?(?:\?(.*))?", url, re.I)
        options = dict(parse_qsl(found[5] or "")) if found else {}
        if not found or set(options) - {"endpoint", "region", "credentials"}:
            raise StoreUnusable(f"EVALWEB_BLOB_URL cannot be read. {_FORM}")
        self.name = found[3]
        self.prefix = f"{unquote(found[4] or '').strip('/')}/".lstrip("/")
        self.label = f"s3://{self.name}/{self.prefix}".rstrip("/")
        endpoint = options.get("endpoint")
        config = partial(
            Config,
            retries={"total_max_attempts": 1},
            max_pool_connections=64,
            s3={"addressing_style": "path" if endpoint else "auto"},
            # Many S3-compatible servers refuse the newer checksums. The digest covers the content.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        keys = _keys(found[1], found[2], options.get("credentials"))
        try:
            session = boto3.Session(region_name=options.get("region", "us-east-1"), **keys)
            connect = partial(session.client, "s3", endpoint_url=endpoint)
            self._client = connect(config=config(connect_timeout=5, read_timeout=30))
            self._hasty_client = connect(config=config(connect_timeout=2, read_timeout=3))
        except ValueError:
            raise StoreUnusable(
                f"EVALWEB_BLOB_URL has an endpoint or region that cannot be used. {_FORM}"
            ) from None
        self._host = urlsplit(self._client.meta.endpoint_url).netloc.rpartition("@")[2]
        self._seen = False

    def find(self, digest: str) -> Entry | None:
        head = self._ask(partial(self._client.head_object, **self._address(digest)))
        return Entry(digest, head["ContentLength"], head["LastModified"]) if head else None

    def entries(self) -> Iterator[Entry]:
        where = {"Bucket": self.name, "Prefix": self.prefix}
        while page := self._ask(partial(self._client.list_objects_v2, **where)):
            for each in page.get("Contents", []):
                if digest := digest_of(each["Key"].removeprefix(self.prefix)):
                    yield Entry(digest, each["Size"], each["LastModified"])
            if not page["IsTruncated"]:
                return
            where["ContinuationToken"] = page["NextContinuationToken"]

    def open(self, digest: str) -> IO[bytes] | None:
        # Fetched before it is read, so that a broken download can be tried again.
        def download() -> IO[bytes]:
            copy = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
            try:
                shutil.copyfileobj(self._client.get_object(**self._address(digest))["Body"], copy)
            except BaseException:
                copy.close()
                raise
            copy.seek(0)
            return copy

        return self._ask(download)

    def remove(self, digest: str) -> None:
        self._ask(partial(self._client.delete_object, **self._address(digest)))

    def refresh(self, digest: str) -> bool:
        # Servers differ in what copying an object onto itself does to its time. Writing it works on all.
        return False

    def write(self, digest: str, fill: Callable[[IO[bytes]], object]) -> None:
        with tempfile.SpooledTemporaryFile(_IN_MEMORY) as draft:
            fill(draft)

            def upload() -> None:
                draft.seek(0)
                self._client.put_object(Body=draft, **self._address(digest))

            # Some servers make a bucket on first write, which would hide a misspelt name.
            self._reach_once()
            patiently(lambda: self._explained(upload))

    def reach(self) -> None:
        self._explained(
            partial(self._hasty_client.list_objects_v2, Bucket=self.name, Prefix=self.prefix, MaxKeys=1)
        )
        self._seen = True

    def _reach_once(self) -> None:
        if not self._seen:
            patiently(self.reach)

    def _address(self, digest: str) -> dict[str, str]:
        return {"Bucket": self.name, "Key": self.prefix + name_of(digest)}

    def _ask(self, request: Callable[[], T]) -> T | None:
        """None if there is no such object."""
        from botocore.exceptions import ClientError

        def attempt() -> T | None:
            try:
                return request()
            except ClientError as error:
                if error.response["Error"].get("Code") not in ("404", "NoSuchKey"):
                    raise
            return None

        # The answer to HEAD does not tell a missing bucket from a missing object.
        self._reach_once()
        return patiently(lambda: self._explained(attempt))

    def _explained(self, request: Callable[[], T]) -> T:
        from botocore import exceptions

        where = f"The blob store {self.label} at {self._host}"
        try:
            return request()
        except exceptions.ClientError as error:
            raise _refusal(where, error.response) from None
        except exceptions.SSLError:
            raise StoreUnusable(
                f"{where} has no certificate that is trusted here. Set AWS_CA_BUNDLE."
            ) from None
        except (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError):
            raise StoreUnreachable(f"{where} does not answer. Start it, or check EVALWEB_BLOB_URL.") from None
        except exceptions.BotoCoreError as error:
            raise StoreUnusable(f"{where} cannot be used ({error}). Check EVALWEB_BLOB_URL.") from None


def _keys(key: str | None, secret: str | None, source: str | None) -> dict[str, str | None]:
    if key and secret:
        return {"aws_access_key_id": unquote(key), "aws_secret_access_key": unquote(secret)}
    if source == "aws":
        return {}
    names = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
    keys = {name.lower(): environment().get(name) for name in names}
    if not (keys["aws_access_key_id"] and keys["aws_secret_access_key"]):
        raise StoreUnusable(
            f"EVALWEB_BLOB_URL has no key. {_FORM} Or set {names[0]} and {names[1]}, "
            "or add credentials=aws to use this machine's AWS profile or role."
        )
    return keys


def _refusal(where: str, response: dict[str, Any]) -> StoreUnusable:
    status, code = response["ResponseMetadata"]["HTTPStatusCode"], response["Error"].get("Code")
    if status >= 500 or status in (408, 429) or code == "RequestTimeout":
        return StoreUnreachable(f"{where} is failing ({code}). Look at its log.")
    if code == "NoSuchBucket":
        return StoreUnusable(f"{where} has no such bucket. Create it, or correct EVALWEB_BLOB_URL.")
    if status in (401, 403):
        return StoreUnusable(
            f"{where} refused the key ({code}). Check the key and secret of EVALWEB_BLOB_URL, and that "
            "they may list, read, write and delete in the bucket."
        )
    return StoreUnusable(f"{where} refused a request ({code}). Check EVALWEB_BLOB_URL's endpoint and region.")
