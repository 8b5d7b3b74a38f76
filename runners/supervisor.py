"""Runs commands, one at a time, and outlives all that each starts: `python -IS supervisor.py FILE_BYTES`.

Its stdin is a socket, on which `runners.supervisors` sends each command with its streams and a lifeline.
The lifeline is a pipe that only evalweb can write to. It closes when evalweb wants the command stopped,
and also when evalweb is killed, so not even `kill -9` leaves an agent running and spending.
A command waits for this file to start: it imports as little as it can.
"""

import errno
import marshal
import os
import resource
import select
import signal
import socket
import sys
import time

GRACE_S = 2.0
PR_SET_CHILD_SUBREAPER = 36
LENGTH_BYTES = 8


def serve(control: socket.socket) -> None:
    """Answers each command with its exit status, an errno if it was refused, and whether to send another."""
    if sys.platform == "linux":
        import ctypes

        # Orphans become our children, so a daemon cannot get away by forking twice.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        length, descriptors, *_ = socket.recv_fds(control, LENGTH_BYTES, 4)
        if not length:
            return
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        with control.makefile("rb") as rest:
            argv, cwd, env = marshal.loads(rest.read(int.from_bytes(length)))
        lifeline, *streams = descriptors
        try:
            os.chdir(cwd)
            code, refusal = _run(argv, env, streams, lifeline, woken), 0
        except OSError as error:
            code, refusal = 126, error.errno or errno.EIO
        os.chdir("/")
        control.sendall(marshal.dumps((code, refusal, _kill_descendants())))
        # Only now, so that whoever sees the output end finds the answer waiting.
        for descriptor in descriptors:
            os.close(descriptor)


def _run(argv: list[bytes], env: dict[bytes, bytes], streams: list[int], lifeline: int, woken: int) -> int:
    try:
        child = os.posix_spawn(
            argv[0],
            argv,
            env,
            file_actions=[(os.POSIX_SPAWN_DUP2, stream, number) for number, stream in enumerate(streams)],
            setpgroup=0,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT),  # Python ignores them.
        )
    except OSError as error:
        if error.errno == errno.E2BIG:
            raise
        os.write(streams[2], argv[0] + f": {error.strerror}\n".encode())
        return 127 if isinstance(error, FileNotFoundError) else 126

    status = _wait(child, woken, [lifeline], None)
    if status is None:
        _send(-child, signal.SIGTERM)
        status = _wait(child, woken, [], time.monotonic() + GRACE_S)
    _send(-child, signal.SIGKILL)
    code = -signal.SIGKILL if status is None else os.waitstatus_to_exitcode(status)
    return code if code >= 0 else 128 - code


def _wait(child: int, woken: int, lifelines: list[int], deadline: float | None) -> int | None:
    """The child's wait status, or None if a lifeline closes or the deadline comes first."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child:
            return status
        if pid:
            continue
        timeout = None if deadline is None else max(0, deadline - time.monotonic())
        if select.select([woken, *lifelines], [], [], timeout)[0] != [woken]:
            return None
        os.read(woken, 4096)


def _kill_descendants() -> bool:
    """Says whether all are gone."""
    # Each round orphans the next generation, which then is ours. One that sudo started cannot be killed.
    deadline = time.monotonic() + 5
    while time.monotonic() < deadline:
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return True
        for pid in _children():
            _send(pid, signal.SIGKILL)
        time.sleep(0.002)
    return False


def _children() -> list[int]:
    children = []
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else []):
        try:
            with open(f"/proc/{name}/stat", "rb") as stat:
                if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    children.append(int(name))
        except (OSError, IndexError):
            continue
    return children


def _send(pid: int, number: int) -> None:
    try:
        os.kill(pid, number)
    except OSError:
        return


if __name__ == "__main__":
    limits = (int(sys.argv[1]), *resource.getrlimit(resource.RLIMIT_FSIZE))
    largest_file = min(limit for limit in limits if limit != resource.RLIM_INFINITY)
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    serve(socket.socket(fileno=0))
    os._exit(0)
