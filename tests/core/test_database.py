from pathlib import Path

import pytest
from django.db import connection, transaction

from evalweb.traces.models import Event
from tests.support.factories import make_trace
from tests.traces.samples import said


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs Linux")
def test_a_write_needs_no_room_on_the_workspaces_disk(transactional_db):
    if connection.vendor != "sqlite":
        pytest.skip("only SQLite writes files here")
    make_trace(said(2000))

    with transaction.atomic():
        Event.objects.update(mark="first")
        with transaction.atomic():
            Event.objects.update(mark="again")
            open_files = [str(link.readlink()) for link in Path("/proc/self/fd").iterdir() if link.exists()]

    assert [file for file in open_files if "etilqs_" in file] == []  # SQLite's temporary files
