from uuid import UUID

from django.db import connection, models
from django.db.models.expressions import RawSQL


def hold(row: models.Model) -> None:
    """Keep other writers from a row until the transaction ends. Read it again afterwards: it may have changed."""
    list(type(row)._base_manager.select_for_update(no_key=True).filter(pk=row.pk).values_list("pk"))


def ancestry(
    model: type[models.Model],
    link: str,
    start: UUID | str | None,
    *,
    until: str = "1 = 0",
    params: tuple[object, ...] = (),
) -> RawSQL:
    """A subquery for the keys of a row and all that its `link` column leads to, which the ORM cannot express.

    `until` is a condition on `here`: the walk takes that row and goes no further.
    """
    table, key = model._meta.db_table, model._meta.pk.column
    query = f"""
        WITH RECURSIVE walk(key) AS (
            SELECT {key} FROM {table} WHERE {key} = %s
            UNION ALL
            SELECT here.{link} FROM {table} here JOIN walk ON here.{key} = walk.key
            WHERE here.{link} IS NOT NULL AND NOT ({until}))
        SELECT key FROM walk"""
    return RawSQL(query, (models.UUIDField().get_db_prep_value(start, connection), *params))
