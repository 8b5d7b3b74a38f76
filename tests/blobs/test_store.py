import hashlib
import io
import os
import sys
import threading
import time
import tracemalloc
from datetime import UTC, datetime, timedelta

import pytest
import zstandard

from evalweb.blobs import places, store
from tests.support.services import SECRET_KEY

CONTENT = b"a line of output\n" * 20_000


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.slow)])
def place(request, settings, tmp_path):
    shared = (tmp_path / "shared blobs").as_uri()
    settings.EVALWEB_BLOB_URL = request.getfixturevalue("blob_url") if request.param == "s3" else shared
    return store._place()


def test_a_blob_is_kept_listed_and_removed(place):
    assert list(store.entries()) == []
    digest, empty = store.put(CONTENT), store.put(b"")

    assert digest == hashlib.sha256(CONTENT).hexdigest()
    assert (store.read(digest), store.read(empty)) == (CONTENT, b"")
    assert [entry.digest for entry in store.entries()] == sorted([digest, empty])
    with store.open_compressed(digest) as compressed:
        assert store.find(digest).size == len(compressed.read()) < 1000
    store.check(writing=True)

    store.remove(digest)
    store.remove(digest)
    assert [entry.digest for entry in store.entries()] == [empty]
    for name in (digest, "", "../../secret_key"):
        assert not store.exists(name)
        with pytest.raises(FileNotFoundError, match="is missing from|not the name of a blob"):
            store.read(name)


def test_a_blob_that_is_put_again_is_spared(place):
    digest = store.put(CONTENT)
    if isinstance(place, store.Folder):
        os.utime(place.root / places.name_of(digest), (0, 0))
    else:
        time.sleep(1.1)  # S3 counts whole seconds.
    cutoff = store.find(digest).written_at + timedelta(milliseconds=1)

    store.put(CONTENT)

    assert not store.remove(digest, unless_put_since=cutoff) and store.exists(digest)
    assert store.remove(digest, unless_put_since=datetime.now(UTC) + timedelta(hours=1))
    assert not store.exists(digest)


def test_damage_is_found_on_the_way_in_and_out(place):
    digest, good = hashlib.sha256(CONTENT).hexdigest(), zstandard.compress(CONTENT)
    for bad in (b"", good[:-9], b"not compressed", zstandard.compress(b"other"), good + good):
        store.remove(digest)
        with pytest.raises(store.DamagedBlob):
            store.put_compressed(digest, io.BytesIO(bad))
        assert not store.exists(digest)
        place.write(digest, lambda draft, bad=bad: draft.write(bad))
        with pytest.raises(store.DamagedBlob, match="Restore it from a backup"):
            store.read(digest)
    with pytest.raises(store.DamagedBlob, match="more than 1,000 bytes"):
        store.put_compressed(digest, io.BytesIO(good), max_bytes=1000)

    store.put_compressed(digest, io.BytesIO(good))

    assert store.read(digest) == CONTENT


@pytest.mark.slow
def test_a_large_blob_is_never_whole_in_memory(place, tmp_path):
    (tmp_path / "large").write_bytes(os.urandom(24 << 20))
    store.check()
    tracemalloc.start()
    try:
        with (tmp_path / "large").open("rb") as large:
            digest = store.put_file(large)
        with store.open_compressed(digest) as compressed:
            store.put_compressed(digest, compressed)
        with store.open_blob(digest) as blob:
            assert hashlib.file_digest(blob, "sha256").hexdigest() == digest
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("blobs", "neither a folder nor a bucket"),
        ("https://127.0.0.1/blobs", "neither a folder nor a bucket"),
        ("{tmp}/not/mounted", "Check that it is mounted"),
        ("s3://", "cannot be read"),
        ("s3://key:se@cret@bucket?endpoint=http://127.0.0.1:1", "cannot be read"),
        ("s3://key:secret@bucket?endpont=http://127.0.0.1:1", "cannot be read"),
        ("s3://bucket?endpoint=http://127.0.0.1:1", "has no key"),
    ],
)
def test_a_wrong_url_says_what_to_write(url, said, settings, tmp_path):
    settings.EVALWEB_BLOB_URL = url.format(tmp=tmp_path)
    for use in (lambda: store.put(b"x"), lambda: store.exists("0" * 64), store.check):
        with pytest.raises(store.StoreUnusable, match=said):
            use()


def test_s3_names_the_extra(settings, monkeypatch):
    settings.EVALWEB_BLOB_URL = "s3://key:secret@no-extra?endpoint=http://127.0.0.1:1"
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(store.StoreUnusable, match="team extra"):
        store.put(b"x")


@pytest.mark.slow
def test_s3_says_what_it_refused(blob_url, settings):
    for old, new, said in [
        (SECRET_KEY, "wrong-secret", "refused the key"),
        ("@evalweb", "@misspelt", "no such bucket"),
        ("http://", "", "endpoint or region"),
    ]:
        settings.EVALWEB_BLOB_URL = blob_url.replace(old, new)
        for use in (lambda: store.put(b"x"), lambda: store.exists("0" * 64)):
            with pytest.raises(store.StoreUnusable, match=said) as refusal:
                use()
            assert "-secret" not in str(refusal.value)


@pytest.mark.slow
def test_a_store_that_restarts_is_waited_for(blob_url, s3_server, settings, monkeypatch):
    settings.EVALWEB_BLOB_URL = blob_url
    digest = store.put(CONTENT)
    s3_server.stop()
    monkeypatch.setattr(places, "PATIENCE_S", 0)
    with pytest.raises(store.StoreUnusable, match="does not answer"):
        store.exists(digest)

    monkeypatch.setattr(places, "PATIENCE_S", 120)
    (starting := threading.Thread(target=s3_server.start)).start()
    assert store.read(digest) == CONTENT
    starting.join()
