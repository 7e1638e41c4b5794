"""A PostgreSQL server of the tests' own, on loopback."""

import atexit
import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from functools import cache
from pathlib import Path

import psycopg
import pytest

CHOSEN = os.environ.get("TEST_DATABASE") == "postgresql"
"""Whether this run of the tests puts the workbench on PostgreSQL."""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _programs():
    """Debian keeps them off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        pytest.skip("This test needs PostgreSQL's initdb.")
    return Path(found).resolve().parent


class Cluster:
    def __init__(self):
        self._programs = _programs()
        self._folder = Path(tempfile.mkdtemp(prefix="playhead-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self._user:
            shutil.chown(self._folder, self._user)
        self.port = free_port()
        self._run("initdb", "--username=playhead", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C")

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off -c full_page_writes=off -c autovacuum=off"
        self._run("pg_ctl", "start", "--log", self._folder / "log", "-o", options)
        return self

    def stop(self, mode="fast"):
        """With "immediate" it is a crash, from which the next start recovers."""
        self._run("pg_ctl", "stop", "--mode", mode)

    def url(self, database="postgres"):
        return f"postgresql://playhead@127.0.0.1:{self.port}/{database}"

    def new_database(self, like="template1"):
        """Its URL."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {like}")
        return self.url(name)

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", self._folder / "data", *arguments]
        done = subprocess.run(command, user=self._user, cwd=self._folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def __enter__(self):
        return self.start()

    def __exit__(self, *exc_info):
        if (self._folder / "data" / "postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self._folder, ignore_errors=True)


@cache
def cluster():
    """The one that this process's tests share. A test that stops the server makes its own."""
    shared = Cluster().start()
    atexit.register(shared.__exit__)
    return shared
