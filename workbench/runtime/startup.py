"""What must hold before the workbench serves."""

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from workbench import keys
from workbench.runtime import instance


def migrations_pending() -> bool:
    try:
        executor = MigrationExecutor(connection)
    except DatabaseError as error:
        raise ImproperlyConfigured(f"Cannot open {connection.settings_dict['NAME']}: {error}.") from error
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def migrate() -> None:
    """The caller holds the instance lock."""
    if migrations_pending():
        call_command("migrate", interactive=False, verbosity=0, skip_checks=True)


def migrate_if_needed() -> None:
    """For commands that may run beside a server, and must not change the schema under it."""
    if migrations_pending():
        with instance.lock():
            migrate()


def check_key() -> None:
    if names := [str(row) for row in keys.unreadable()]:
        raise ImproperlyConfigured(
            f"The secret key is not the one that encrypted the API keys of: {', '.join(names)}. "
            f"Put the original back in {settings.DATA_DIR / 'secret.key'} or PLAYHEAD_SECRET_KEY. "
            "If it is lost, run `playhead forget-keys` and enter the API keys again."
        )
