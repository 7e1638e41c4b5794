import gc
import logging
import os

import pytest

from playhead import MemoryStore, Session, SQLiteStore


@pytest.fixture(params=["memory", "sqlite"])
def store(request, tmp_path):
    if request.param == "memory":
        yield MemoryStore()
    else:
        with SQLiteStore(tmp_path / "sessions.db") as opened:
            yield opened


@pytest.fixture
def session(store):
    return Session(store, "chat")


@pytest.fixture(autouse=True)
def _no_proxy_of_the_machine(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _asyncio_has_no_complaints(caplog):
    """Unclosed sessions and exceptions that nobody retrieved are only logged, once their object is collected."""
    yield
    gc.collect(1)
    records = [*caplog.get_records("call"), *caplog.records]
    assert [r.getMessage() for r in records if r.name == "asyncio" and r.levelno >= logging.ERROR] == []
