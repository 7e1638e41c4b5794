"""A real `playhead` process, as a user starts it."""

import atexit
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from functools import cache, cached_property
from pathlib import Path

import httpx

from tests import postgres

PATIENCE = 60
_NOT_INHERITED = ("PLAYHEAD_", "DJANGO_", "OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_", "OLLAMA_")
_URL = "PLAYHEAD_DATABASE_URL"
_databases = {}
"""By data folder, so that a folder keeps its data on PostgreSQL too."""


def eventually(check, what="the condition", patience=PATIENCE):
    """For state that another process changes, and gives no signal of."""
    deadline = time.monotonic() + patience
    while not (value := check()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.03)
    return value


@cache
def _migrated(on_postgres):
    """A database to copy, and a token in it. Making each anew would take longer than the server's start."""
    home = Path(tempfile.mkdtemp(prefix="playhead-tests-"))
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    bench = Workbench(home / "data", empty=True, on_postgres=on_postgres)
    token = bench.run("token").stdout.splitlines()[-1]
    return bench.database_url.rpartition("/")[2] or home / "data" / "playhead.sqlite3", token


class Workbench:
    def __init__(
        self,
        data_dir,
        *flags,
        command=(sys.executable, "-m", "workbench"),
        env=None,
        empty=False,
        on_postgres=postgres.CHOSEN,
    ):
        """With `empty`, it begins without a data folder, as a first start does."""
        self._token = None
        env = dict(env or {})
        if not (empty or data_dir.exists() or _URL in env):
            database, self._token = _migrated(on_postgres)
            data_dir.mkdir(mode=0o700)
            if on_postgres:
                _databases[data_dir] = postgres.cluster().new_database(like=database)
            else:
                shutil.copy(database, data_dir)
        if on_postgres and _URL not in env:
            env[_URL] = _databases[data_dir] = _databases.get(data_dir) or postgres.cluster().new_database()
        self.database_url = env.get(_URL, "")
        self.data_dir = data_dir
        self.flags = flags
        self.command = [str(word) for word in command]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)}
        self.env = {**inherited, **env}
        self.port = 0
        self.process = None
        self.output = []

    def start(self):
        """After a stop or a kill it takes the same port again, so that open pages can reconnect."""
        self.process = subprocess.Popen(
            [*self.command, "--data-dir", self.data_dir, "--no-browser", "--port", str(self.port), *self.flags],
            env=self.env,
            cwd=self.data_dir.parent,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for line in self.process.stdout:
            self.output.append(line)
            if found := re.search(r"is running at (http://\S+:(\d+))", line):
                self.url, self.port, self.link = found[1], int(found[2]), None
            elif found := re.search(r"\S+/accounts/link/\S+", line):
                self.link = found[0]
            elif line.startswith("Press Ctrl-C"):
                self._reader = threading.Thread(target=self.output.extend, args=(self.process.stdout,), daemon=True)
                self._reader.start()
                return self
        raise AssertionError("The server did not start:\n" + "".join(self.output))

    def stop(self):
        self.process.terminate()
        return self.reap()

    def kill(self):
        self.process.kill()
        self.reap()

    def reap(self):
        code = self.process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        self.process.stdout.close()
        return code

    def run(self, *arguments):
        """Another `playhead` command on the same data folder."""
        command = [*self.command, *arguments, "--data-dir", self.data_dir]
        return subprocess.run(command, env=self.env, cwd=self.data_dir.parent, capture_output=True, text=True)

    @cached_property
    def api(self):
        token = self._token or self.run("token").stdout.splitlines()[-1]
        return httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={"authorization": f"Bearer {token}", "connection": "close"},
            timeout=PATIENCE,
            trust_env=False,
        )

    def post(self, path, **body):
        return self.api.post(path, json=body).raise_for_status().json()

    def get(self, path):
        return self.api.get(path).raise_for_status().json()

    def new_session(self, server, **agent):
        """The id of a session whose agent talks to this scripted server."""
        provider = self.post("/providers", name="Scripted", base_url=server.url, api_key=server.api_key or "")
        agent = self.post("/agents", **{"name": "Helper", "provider": provider["id"], "model": "scripted", **agent})
        return self.post("/sessions", agent=agent["id"])["id"]

    def settled(self, run):
        """The run, once it has ended or paused."""

        def check():
            now = self.get(f"/runs/{run['id']}")
            return now["status"] not in ("queued", "running") and now

        return eventually(check, "the run to end or pause")

    def __enter__(self):
        return self.start()

    def __exit__(self, kind, *exc_info):
        if "api" in vars(self):
            self.api.close()
        self.kill()
        log = "".join(self.output)
        if kind is None:
            assert "Traceback" not in log, log
        else:
            print(log)
