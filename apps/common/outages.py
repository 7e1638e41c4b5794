"""Tells a database that is away for a while from a query that is wrong."""

import logging

from django.db import Error, InterfaceError, OperationalError, connection

_PASSING = ("08", "25P03", "40", "53", "57P")
"""PostgreSQL's codes for a lost connection, an idle transaction, a deadlock, a lack of room, and a shutdown."""


def is_passing(error: BaseException | None) -> bool:
    """Whether the same work may succeed later. SQLite is never away."""
    if connection.vendor != "postgresql" or not isinstance(error, Error):
        return False
    code = getattr(error.__cause__, "sqlstate", None)
    return code.startswith(_PASSING) if code else isinstance(error, OperationalError | InterfaceError)


class WithoutTraceback(logging.Filter):
    """Every request fails alike during an outage, and where each did tells nothing."""

    def filter(self, record: logging.LogRecord) -> bool:
        if record.exc_info and is_passing(error := record.exc_info[1]):
            reason = str(error).partition("\n")[0]
            record.msg, record.args, record.exc_info = f"{record.getMessage()}: {reason}", None, None
        return True
