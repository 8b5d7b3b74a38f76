import os
import signal
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runners.process import Command, Exit, Lines, Transcript, run
from runners.redaction import Redactor
from tests.support.suites import eventually, is_running

DAEMON = "(env -i setsid sh -c 'trap \"\" TERM; echo $$ > daemon; exec sleep 600' &); until [ -s daemon ]; do :; done"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's subreaper and setsid")


def shell(folder, script, *, timeout_s=60, stdin=b"", checkpoint=lambda: None):
    output = []
    command = Command(["/bin/sh", "-c", script], folder, {"PATH": os.environ["PATH"]}, timeout_s, stdin)
    return run(command, stdout=output.append, checkpoint=checkpoint), b"".join(output)


def test_gives_stdin_output_and_exit_status(tmp_path):
    exited, output = shell(tmp_path, "cat; echo err >&2; exit 7", stdin=b"in\n")

    assert (exited.code, exited.timed_out, output) == (7, False, b"in\nerr\n")


def test_death_by_signal_reads_as_in_a_shell(tmp_path):
    assert shell(tmp_path, "kill -SEGV $$")[0].code == 139


def test_a_closed_pipe_ends_its_writer_quietly(tmp_path):
    assert shell(tmp_path, "yes | head -1")[1] == b"y\n"


@linux_only
def test_a_daemon_that_holds_the_pipe_dies_with_a_clean_exit(tmp_path):
    exited, _ = shell(tmp_path, DAEMON)

    assert exited.code == 0
    assert not is_running((tmp_path / "daemon").read_text())


@linux_only
def test_the_time_limit_ends_every_descendant_even_those_that_ignore_term(tmp_path):
    exited, _ = shell(tmp_path, f"{DAEMON}; trap '' TERM; sleep 600", timeout_s=2)

    assert exited.timed_out
    assert not is_running((tmp_path / "daemon").read_text())


def test_endless_output_cannot_outrun_the_time_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("runners.limits.OUTPUT_BYTES", 10**15)
    kept = Transcript(100)
    command = Command(["/bin/sh", "-c", "yes"], tmp_path, {"PATH": os.environ["PATH"]}, 0.5)

    assert run(command, stdout=kept, checkpoint=lambda: None).timed_out
    assert len(kept.text) < 200


def test_a_checkpoint_that_raises_stops_the_command(tmp_path):
    def stop_once_started():
        if (tmp_path / "pid").exists():
            raise KeyError

    with pytest.raises(KeyError):
        shell(tmp_path, "echo $$ > draft; mv draft pid; sleep 600", checkpoint=stop_once_started)
    assert not is_running((tmp_path / "pid").read_text())


def test_killing_the_supervisor_does_not_free_the_command(tmp_path):
    shell(tmp_path, "sleep 600 & echo $! > pid; kill -9 $PPID; wait")

    eventually(lambda: not is_running((tmp_path / "pid").read_text()))


def test_a_supervisor_takes_the_next_command_and_keeps_nothing_of_the_last(tmp_path):
    told = []
    first = Command(["/bin/sh", "-c", "echo $PPID; exit 3"], tmp_path, {"LEFT": "over"}, 60, b"unread")
    run(first, stdout=told.append, checkpoint=int)
    (tmp_path / "other").mkdir()

    exited, output = shell(tmp_path / "other", 'echo $PPID; echo "[$LEFT]"; pwd -P; cat; ls /dev/fd/')

    supervisor, left, folder, *descriptors = output.decode().split()
    assert (exited.code, supervisor, left) == (0, told[0].decode().strip(), "[]")
    assert folder == str((tmp_path / "other").resolve())
    assert descriptors == ["0", "1", "2", "3"] or sys.platform != "linux"


def test_a_supervisor_that_died_while_idle_is_replaced(tmp_path):
    idle = int(shell(tmp_path, "echo $PPID")[1])
    os.kill(idle, signal.SIGKILL)
    eventually(lambda: not is_running(idle))

    assert shell(tmp_path, "echo fine") == (Exit(0), b"fine\n")


def test_what_cannot_start_says_why(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        shell(tmp_path / "nowhere", "true")
    with pytest.raises(OSError, match="too long"):
        shell(tmp_path, "#" * 3_000_000)
    with pytest.raises(ValueError, match="null byte"):
        shell(tmp_path, "\0")
    said = []
    assert run(Command(["/no/such"], tmp_path, {}, 60), stdout=said.append, checkpoint=int).code == 127
    assert said == [b"/no/such: No such file or directory\n"]


@linux_only
def test_nothing_survives_kill_9_of_the_caller(tmp_path):
    caller = (
        "import os, sys; from runners.process import *;"
        "run(Command(['/bin/sh', '-c', sys.argv[1]], '.', os.environ, 600), stdout=print, checkpoint=int)"
    )
    with subprocess.Popen([sys.executable, "-c", caller, f"{DAEMON}; sleep 600"], cwd=tmp_path) as process:
        daemon = eventually(lambda: (tmp_path / "daemon").exists() and (tmp_path / "daemon").read_text())
        process.kill()

    eventually(lambda: not is_running(daemon))


@given(st.lists(st.text("aé😀 {", min_size=1).filter(str.strip)), st.data())
def test_lines_are_whole_however_the_bytes_are_cut(lines, data):
    stream, seen = "\n".join(lines).encode(), []
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)))))
    sink = Lines(seen.append)
    for start, end in zip([0, *cuts], [*cuts, len(stream)], strict=True):
        sink(stream[start:end])
    sink.close()

    assert seen == lines


def test_a_transcript_keeps_both_ends_and_says_what_it_left_out():
    kept = Transcript(8)
    for chunk in (b"abc", b"defghij", b"klmn"):
        kept(chunk)

    assert kept.text == "abcd\n… 6 bytes left out …\nklmn"


def test_secrets_are_replaced_by_their_names_but_placeholders_are_not():
    redact = Redactor({"KEY": "s3cret-value", "SHORT": "x"})

    assert redact({"a": ["x s3cret-value"], "n": 1}) == {"a": ["x [redacted KEY]"], "n": 1}
    assert redact(b"\xffs3cret-value") == b"\xff[redacted KEY]"
