"""Makes a small store with the real commands and server, and a record of what it must show.

    python -m tests.upkeep.make_store NAME [FOLDER]

It writes stores/NAME.tar.xz and stores/NAME.json. FOLDER holds the release's code; the default is this
checkout. Run it once for each release, and never again for that one. The model and the judge are scripted.
"""

import hashlib
import io
import json
import socket
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from http.cookiejar import CookieJar
from pathlib import Path
from urllib.parse import urlencode, urlsplit
from urllib.request import HTTPCookieProcessor, ProxyHandler, Request, build_opener

import zstandard

from tests.support.command import Evalweb, trials_of
from tests.support.suites import eventually, write_files, write_suite

HERE = Path(__file__).parent
CHECKOUT = HERE.parents[1]
TOKEN, PASSWORD = "evw_" + "0" * 48, "dummy-password"
LOCAL = ("--sandbox", "local", "-y")
SCRIPTED = ("--agent", "mock", "--allow-shell", *LOCAL)
SCRIPT = """
[[variants]]
[[variants.turns]]
say = "LONG"
calls = [{shell = "ls"}]
[[variants.turns]]
calls = [{edit = "calc.py", old = "a - b", new = "a * b"}]
[[variants.turns]]
calls = [{edit = "calc.py", old = "a * b", new = "abs(a) + b"}]
[[variants.turns]]
say = "Fixed the addition."

[[variants]]
turns = [{say = "I found nothing wrong."}]
"""
DIFF = "--- a/calc.py\n+++ b/calc.py\n@@ -1,2 +1,2 @@\n def add(a, b):\n-    return a - b\n+    return {}\n"
TASK_FILES = {
    "solution/script.toml": SCRIPT.replace("LONG", "long thought " * 3000),
    "solution/reference.patch": DIFF.format("a + b"),
    "solution/near-misses/product.patch": DIFF.format("a * b"),
}
TRAJECTORY = {
    "schema_version": "ATIF-v1.7",
    "agent": {"name": "another-agent", "version": "1.0"},
    "steps": [
        {"step_id": 1, "source": "user", "message": "Rename the café's menu."},
        {"step_id": 2, "source": "agent", "message": "Renamed it, with 日本語 intact."},
    ],
}
PROJECT_FILES = {
    "CLAUDE.md": "Keep changes small.\n",
    "negatives.py": "import calc\nassert calc.add(-2, 3) == 1\n",
    "trajectory.json": json.dumps(TRAJECTORY),
    "skills/sums/SKILL.md": "---\nname: sums\ndescription: Use when adding numbers.\n---\nAdd them.\n",
}


class Release(Evalweb):
    def __init__(self, scratch, code):
        super().__init__(write_files(scratch / "project", PROJECT_FILES), scratch / "home")
        write_files(self.home, {"secret_key": "dummy-secret-key", "adapters/README": "Adapters go here.\n"})
        self.code = code

    @property
    def env(self):
        places = {"HOME": self.home.parent, "EVALWEB_HOME": self.home, "PYTHONPATH": self.code}
        return {"PATH": "/usr/bin:/bin", "USER": "owner", "LANG": "C.UTF-8", **places}


class Server:
    def __init__(self, link, token):
        self.base, self.token = link.partition("/?")[0], token
        self.cookies = CookieJar()
        self.opener = build_opener(ProxyHandler({}), HTTPCookieProcessor(self.cookies))

    def api(self, method, address, **body):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data = None if method == "GET" else json.dumps(body).encode()
        with self.opener.open(Request(f"{self.base}/api/v1{address}", data, headers, method=method)) as reply:
            return json.loads(reply.read() or "null")

    def join(self, invitation, name):
        self.cookies.clear()
        self.opener.open(address := self.base + urlsplit(invitation["url"]).path).close()
        [csrf] = [cookie.value for cookie in self.cookies if cookie.name.endswith("csrf")]
        form = {"username": name, "password": PASSWORD, "again": PASSWORD, "csrfmiddlewaretoken": csrf}
        with self.opener.open(address, urlencode(form).encode()) as page:
            assert page.url != address, page.read()
        self.cookies.clear()


@contextmanager
def serving(evalweb, token):
    process = evalweb.start("serve", "--port", "0")
    try:
        yield Server(process.stdout.readline().split()[-1], token)
    finally:
        process.terminate()
        evalweb.finish(process)


def fill(evalweb):
    """Returns the token that it made, and the record's addresses."""
    write_suite(evalweb.folder, toml='purpose = "capability"\n', files=TASK_FILES, review=["clarity"])
    evalweb("validate", "add", "-k", 1, "--mutants", 1, *LOCAL)
    trials = trials_of(run := experiment_of(evalweb.json("run", "calc", "-k", 4, "--seed", 1, *SCRIPTED)))
    passed, failed = (next(each for each in trials if each["outcome"] == kind) for kind in ("pass", "fail"))
    evalweb("diagnose", "add", "--reruns", 1, *LOCAL)
    evalweb("crosscheck", "add", "--judge", "mock", "--max", 2, "-y")
    witness = ("--witness", "negatives.py", "--witness-cmd", "python3 -B negatives.py")
    evalweb("audit", "add", "--experiment", run["id"], *witness, "--count-ambiguous", "--promote", *LOCAL)
    evalweb("regrade", run["id"], *LOCAL)
    evalweb("harness", "save", "usual", "--agent", "claude-code", "--skill", "skills/sums", "-y")
    evalweb("trace", "import", "trajectory.json")
    token = evalweb.json("token", "create", "--name", "ci")["token"]
    with serving(evalweb, token) as server:
        for role in ("admin", "member"):
            server.join(server.api("POST", "/invitations", role=role, may_launch=role == "admin"), role)
        server.api("POST", "/invitations", role="viewer", note="still open")
        [task] = [each["id"] for each in server.api("GET", "/tasks")["items"] if each["name"] == "add"]
        attempt = f"/trials/{passed['id']}/attempts/1"
        trace = passed["trace"]
        server.api("POST", f"{attempt}/snapshots/verify")
        eventually(lambda: (got := server.api("GET", f"{attempt}/snapshots"))["verified"] == got["to_verify"])
        rerun = server.api("POST", f"{attempt}/steps/4/rerun", hint="Mind the sign.")["experiment"]
        eventually(lambda: server.api("GET", f"/experiments/{rerun}")["status"] == "finished")
        until = str(datetime.now(UTC).date() + timedelta(days=30))
        quarantine = {"state": "quarantined", "reason": "The agent gives up at random.", "until": until}
        server.api("PATCH", f"/triage/items/{task}", owner="member", **quarantine)
        server.api("POST", f"/triage/items/{task}/comments", text="@admin it **varies** a lot")
        server.api("POST", f"/traces/{trace}/comments", step=2, text="This thought is long.")
        review = {"scores": {"clarity": 4}, "disposition": "revise", "note": "Negatives are wrong."}
        server.api("POST", f"/trials/{passed['id']}/reviews", **review)
        ruling = {"kind": "override", "outcome": "fail", "why": "A witness refutes it."}
        server.api("POST", f"/trials/{passed['id']}/rulings", **ruling)
        server.api("PUT", f"/experiments/{run['id']}/note", note="The first run.")
        return token, addresses(server, run["id"], task, passed["id"], failed["id"], trace)


def experiment_of(document):
    return document["experiments"][0]


def addresses(server, run, task, passed, failed, trace):
    def listed(address):
        return server.api("GET", address)["items"]

    attempt, inspections = f"/trials/{passed}/attempts/1", listed("/inspections")
    [imported] = [each["id"] for each in listed("/traces") if each["agent"] == "another-agent"]
    [long] = [each["seq"] for each in listed(f"/traces/{trace}/events") if each["shortened"]][:1]
    call = next(each["seq"] for each in listed(f"/traces/{trace}/events") if each["kind"] == "model_call")
    api = [
        *(
            "/experiments",
            "/tasks",
            "/suites",
            "/harnesses",
            "/people",
            "/invitations",
            "/reviews",
            "/reruns",
        ),
        *("/traces", "/traces/search?q=addition", "/traces/search?q=caf%C3%A9", "/triage/items"),
        *(f"/experiments/{run}{part}" for part in ("", "/rates", "/tasks", "/trials")),
        *(f"/tasks/{task}{part}" for part in ("", "/versions", "/edits", "/witnesses", "/diagnosis")),
        *(f"/trials/{trial}{part}" for trial in (passed, failed) for part in ("", "/attempts/1/verdicts")),
        *(f"{attempt}{part}" for part in ("", "/patch", "/snapshots", "/judgements", "/steps/4/diff")),
        f"{attempt}/steps/4/file?path=calc.py",
        *(f"/inspections/{each['id']}{part}" for each in inspections for part in ("", "/observations")),
        *(f"/traces/{imported}/events", f"/traces/{trace}/comments", f"/triage/items/{task}/history"),
    ]
    pages = {
        "/": ["calc"],
        "/experiments/": ["The first run."],
        f"/experiments/{run}/": ["The first run.", "add"],
        f"/experiments/{run}/report/html/": ["add"],
        f"/tasks/{task}/": ["Fix add in calc.py."],
        f"/trials/{passed}/": ["Fixed the addition."],
        f"/trials/{failed}/": ["I found nothing wrong."],
        f"/traces/{imported}/": ["日本語"],
        f"/traces/{trace}/steps/4/workspace/": ["calc.py"],
        f"/traces/{trace}/requests/{call}.txt": ["Fix add in calc.py."],
        f"/api/v1/traces/{trace}/events/{long}": ["long thought long thought"],
        f"/panels/traces/{trace}/comments/": ["This thought is long."],
        "/traces/?q=addition": [trace],
        f"/triage/?task={task}": ["The agent gives up at random.", "<strong>varies</strong>"],
        "/inbox/": ["varies"],
        f"/reviews/{passed}/?blind=false": ["clarity"],
        "/people/": ["member", "still open"],
        "/harnesses/usual/": ["sums"],
        **{f"/inspections/{each['id']}/": ["add"] for each in inspections},
    }
    return {"api": api, "pages": pages}


def disguise(database, token):
    """The only edits by hand: a dummy for the token, and a stand-in for this machine's name."""
    digests = [hashlib.sha256(each.encode()).hexdigest() for each in (TOKEN, token)]
    with closing(sqlite3.connect(database, isolation_level=None)) as store:
        assert store.execute("UPDATE accounts_token SET digest = ? WHERE digest = ?", digests).rowcount
        for table, column in (("jobs_batch", "owner"), ("jobs_job", "worker")):
            store.execute(f"UPDATE {table} SET {column} = 'elsewhere/0 1 0' WHERE {column} != ''")
        store.execute("VACUUM")


def kept_files(home):
    names = ("evalweb.sqlite3", "secret_key", "adapters/*", "blobs/*/*")
    return {
        str(file.relative_to(home)): file.read_bytes() for name in names for file in sorted(home.glob(name))
    }


def refuse_traces_of_this_machine(files, code):
    private = [f"{socket.gethostname()}/", sys.prefix, str(CHECKOUT), str(code), f"{Path.home()}/"]
    for name, content in files.items():
        plain = (
            zstandard.ZstdDecompressor().stream_reader(content).read() if name.endswith(".zst") else content
        )
        for each in private:
            assert (at := plain.find(each.encode())) < 0, f"{name} holds {plain[max(0, at - 200) : at + 100]}"


def make(name, code):
    with tempfile.TemporaryDirectory(prefix="evalweb-sample-") as scratch:
        evalweb = Release(Path(scratch), code)
        token, record = fill(evalweb)
        disguise(evalweb.home / "evalweb.sqlite3", token)
        files = kept_files(evalweb.home)
        # What it shows must not depend on the task folders, which later readers do not have.
        evalweb.folder.rename(Path(scratch, "gone"))
        record |= {"made_at": datetime.now(UTC).isoformat(), "token": TOKEN}
        record |= {"sign_in": {"username": "admin", "password": PASSWORD}}
        write_files(Path(scratch), {"record.json": json.dumps(record)})
        show = [sys.executable, HERE / "show_store.py", "record.json"]
        shown = json.loads(subprocess.check_output(show, cwd=scratch, env=evalweb.env))
        for address, answer in (shown["api"] | shown["pages"]).items():
            assert not str(answer).startswith("status "), (address, answer[:300])
            assert all(each in str(answer) for each in record["pages"].get(address, [])), address
        text = json.dumps(record | {"api": shown["api"]}, indent=0, ensure_ascii=False) + "\n"
        refuse_traces_of_this_machine(files | {"the record": text.encode()}, code)
        with tarfile.open(HERE / "stores" / f"{name}.tar.xz", "w:xz") as tar:
            for path, content in files.items():
                member = tarfile.TarInfo(path)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
        (HERE / "stores" / f"{name}.json").write_text(text)


if __name__ == "__main__":
    make(sys.argv[1], Path(sys.argv[2]).absolute() if sys.argv[2:] else CHECKOUT)
