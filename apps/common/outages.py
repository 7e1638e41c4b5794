"""Tells a database that is away for a while from a query that is wrong."""

import logging
from typing import Any

from django.db import Error, InterfaceError, OperationalError, connection


def is_passing(error: BaseException | None) -> bool:
    """Whether the same work may succeed later. SQLite is never away."""
    if connection.vendor != "postgresql" or not isinstance(error, Error):
        return False
    from playhead.sessions.postgres.server import may_pass  # Only those who use PostgreSQL pay for its driver.

    cause: Any = error.__cause__
    return may_pass(cause) if getattr(cause, "sqlstate", None) else isinstance(error, OperationalError | InterfaceError)


class WithoutTraceback(logging.Filter):
    """Every request fails alike during an outage, and where each did tells nothing."""

    def filter(self, record: logging.LogRecord) -> bool:
        if record.exc_info and is_passing(error := record.exc_info[1]):
            reason = str(error).partition("\n")[0]
            record.msg, record.args, record.exc_info = f"{record.getMessage()}: {reason}", None, None
        return True
