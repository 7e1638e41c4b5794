import logging
import sys
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.management.commands.migrate import Command as DjangoMigrate

from workbench.runtime import startup

logger = logging.getLogger(__name__)


class Command(DjangoMigrate):
    help = "Updates the database's schema. It first keeps a copy of a SQLite database, and refuses a newer one."

    def run_from_argv(self, argv: list[str]) -> None:
        try:
            super().run_from_argv(argv)
        except ImproperlyConfigured as error:
            sys.exit(str(error))

    def handle(self, *args: Any, **options: Any) -> None:
        may_change = startup.migrations_pending() or options["migration_name"]
        only_looks = options["plan"] or options["check_unapplied"]
        if may_change and not only_looks and (copy := startup.keep_a_copy()):
            logger.warning("Migrating. The database as it was is kept in %s", copy)
        super().handle(*args, **options)
