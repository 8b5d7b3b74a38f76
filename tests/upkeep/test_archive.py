import hashlib
import io
import tarfile
from datetime import UTC, datetime

import pytest
import zstandard

from evalweb.upkeep import archive
from runners.failures import InputError

DIGEST = hashlib.sha256(b"patch").hexdigest()
BLOB = f"blobs/{DIGEST[:2]}/{DIGEST[2:]}.zst"
MEMBERS = {
    BLOB: zstandard.compress(b"patch"),
    archive.PACKED_DATABASE: zstandard.compress(b"rows"),
    archive.SECRET_KEY: b"dummy-key",
    "adapters/café/adapter.yaml": b"name: own",
}


def packed(members=MEMBERS, **header):
    usual = {"format": 1, "version": "0.1.0", "created_at": datetime.now(UTC), "migrations": []}
    with archive.writing(file := io.BytesIO(), archive.Header(**usual | header)) as writer:
        for name, content in members.items():
            writer.add(name, content)
    return file.getvalue()


@pytest.fixture
def unpack(tmp_path_factory):
    def unpack(content):
        folder = tmp_path_factory.mktemp("unpacked")
        (folder / "backup.tar").write_bytes(content)
        (folder / "home").mkdir()
        try:
            archive.unpack(folder / "backup.tar", folder / "home")
        finally:
            assert sorted(each.name for each in folder.iterdir()) == ["backup.tar", "home"]
        return folder / "home"

    return unpack


def test_any_member_that_is_changed_or_cut_off_is_noticed(unpack):
    whole = packed()
    with tarfile.open(fileobj=io.BytesIO(whole)) as tar:
        places = [each.offset_data + each.size - 3 for each in tar] + [each.offset + 3 for each in tar]

    assert (unpack(whole) / archive.DATABASE).read_bytes() == b"rows"
    for at in places:
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            with pytest.raises(InputError, match=r"is damaged .* Nothing was changed"):
                unpack(damaged)


@pytest.mark.parametrize(
    "name", ["../out", "adapters/../../out", "adapters//out", ".env", "blobs/../out", f"adapters/{'x' * 300}"]
)
def test_a_path_that_has_no_place_is_refused(unpack, name):
    with pytest.raises(InputError, match="is damaged"):
        unpack(packed({name: b"x"} | MEMBERS))


def test_a_link_is_refused(unpack):
    link = tarfile.TarInfo("adapters/link")
    link.type, link.linkname = tarfile.SYMTYPE, "../.."
    whole = packed()

    with pytest.raises(InputError, match="not a plain file"):
        unpack(whole[:1024] + link.tobuf() + whole[1024:])


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (lambda: packed(MEMBERS | {BLOB: zstandard.compress(b"other")}), "does not match its name"),
        (lambda: packed(MEMBERS | {archive.PACKED_DATABASE: zstandard.compress(b"rows")[:-2]}), "is damaged"),
        (lambda: packed({BLOB: MEMBERS[BLOB]}), "lacks the database"),
        (lambda: packed(format=2), "newer evalweb"),
        (lambda: packed(migrations=[("traces", "0999_future")]), "newer evalweb"),
    ],
)
def test_a_right_checksum_is_not_enough(unpack, content, complaint):
    with pytest.raises(InputError, match=complaint):
        unpack(content())
