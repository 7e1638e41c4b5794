"""A pytest plugin that notes which tests use the workbench's database, so that a second run can repeat just those."""

import json
import os
from pathlib import Path

import pytest

DJANGO = "_django_db_helper"
"""The fixture behind `db`, `transactional_db` and the `django_db` mark."""
uses = []


def note_use():
    """Says that the test or fixture now running uses whichever database TEST_DATABASE names."""
    uses.append(None)


def pytest_addoption(parser):
    parser.addoption("--note-database-tests", type=Path, metavar="FILE", help="list the tests that used the database")
    parser.addoption("--only-noted", type=Path, metavar="FILE", help="run only the tests in such a list")


def pytest_configure(config):
    if path := config.getoption("note_database_tests"):
        config.pluginmanager.register(Noting(path))
    if path := config.getoption("only_noted"):
        config.pluginmanager.register(Repeating(path))


class Noting:
    def __init__(self, path):
        self._path, self._tests = path, set()
        self._fixtures = set()
        """Those that made a Workbench, which later tests may share."""

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef):
        before = len(uses)
        try:
            return (yield)
        finally:
            if len(uses) > before:
                self._fixtures.add(fixturedef)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self):
        uses.clear()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item):
        report = yield
        # Unlike `fixturenames`, this has those from `getfixturevalue` too. It is gone by the time of the teardown.
        fixtures = item._request._fixture_defs.values() if item._request else ()
        in_process = any(fixture.argname == DJANGO for fixture in fixtures)
        has_server = bool(uses) or not self._fixtures.isdisjoint(fixtures)
        marks = {mark.name for mark in item.iter_markers()}
        # A real server, a browser or a sweep of every route costs seconds a test, which CI cannot spend twice on all.
        is_worth_it = "both_databases" in marks or (in_process and "sqlite_will_do" not in marks)
        is_wanted = is_worth_it or bool(os.environ.get("EVERY_TEST_ON_POSTGRES"))
        report.repeat = (in_process or has_server) and is_wanted and "one_database" not in marks
        return report

    def pytest_runtest_logreport(self, report):
        if getattr(report, "repeat", False):
            self._tests.add(report.nodeid)

    def pytest_sessionfinish(self, session):
        if not hasattr(session.config, "workerinput"):  # Under xdist the reports of all workers arrive here.
            self._path.write_text(json.dumps(sorted(self._tests)))


class Repeating:
    def __init__(self, path):
        self._tests = set(json.loads(path.read_text()))
        self._files = {test.partition("::")[0] for test in self._tests}

    def pytest_ignore_collect(self, collection_path, config):
        if collection_path.match("test_*.py"):
            return collection_path.relative_to(config.rootpath).as_posix() not in self._files or None
        return None

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if item.nodeid in self._tests]
        if missing := self._tests - {item.nodeid for item in items}:
            raise pytest.UsageError(f"These have other names in this run. Give them fixed ids: {sorted(missing)}")
