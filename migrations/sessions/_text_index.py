"""The index of titles and messages that `apps/sessions/text_index.py` reads. It is part of the first migration.

SQLite drops a trigger when Django rebuilds its table, so a migration that alters sessions or entries must call `drop`
before and `create` after. Released migrations call them, so an index of another kind needs a module of its own.
"""

_TABLES = {"transcripts_entry": 0, "transcripts_session": 1}
"""Each with whether its `search` is a title."""


def _add(is_title):
    return f"""
        INSERT INTO transcripts_indexed (id, is_title) SELECT new.id, {is_title} WHERE new.search != '';
        INSERT INTO transcripts_trigrams (rowid, text)
        SELECT last_insert_rowid(), new.search || '  ' WHERE new.search != '';"""


def _remove(is_title):
    row = f"FROM transcripts_indexed WHERE id = old.id AND is_title = {is_title}"
    return f"""
        INSERT INTO transcripts_trigrams (transcripts_trigrams, rowid, text)
        SELECT 'delete', number, old.search || '  ' {row};
        DELETE {row};"""


def _on_sqlite():
    # FTS5 knows a text by a number, and a table's own rowids may change when it is vacuumed or copied.
    yield "CREATE TABLE transcripts_indexed (number INTEGER PRIMARY KEY, id TEXT, is_title INT, UNIQUE (id, is_title))"
    yield """CREATE VIRTUAL TABLE transcripts_trigrams
        USING fts5(text, content='', detail=none, columnsize=0, tokenize='trigram case_sensitive 1')"""
    yield "CREATE VIRTUAL TABLE transcripts_trigram_places USING fts5vocab(transcripts_trigrams, instance)"
    for table, is_title in _TABLES.items():
        yield f"INSERT INTO transcripts_indexed (id, is_title) SELECT id, {is_title} FROM {table} WHERE search != ''"
        yield f"""INSERT INTO transcripts_trigrams (rowid, text) SELECT text.number, search || '  '
            FROM transcripts_indexed text JOIN {table} USING (id) WHERE is_title = {is_title}"""
        yield f"CREATE TRIGGER {table}_added AFTER INSERT ON {table} WHEN new.search != '' BEGIN {_add(is_title)} END"
        yield f"""CREATE TRIGGER {table}_removed AFTER DELETE ON {table} WHEN old.search != ''
            BEGIN {_remove(is_title)} END"""
        yield f"""CREATE TRIGGER {table}_changed AFTER UPDATE OF search ON {table}
            WHEN new.search != old.search BEGIN {_remove(is_title)} {_add(is_title)} END"""


def _on_postgresql():
    # Not pg_trgm, which has to be installed, and skips punctuation and all that the locale takes for no letter.
    yield """CREATE FUNCTION transcripts_trigrams(text) RETURNS int[]
        LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE COST 1000 AS $$
        DECLARE bytes bytea := convert_to($1, 'UTF8');
        BEGIN RETURN ARRAY(
            SELECT (get_byte(bytes, at) << 16) + (get_byte(bytes, at + 1) << 8) + get_byte(bytes, at + 2)
            FROM generate_series(0, length(bytes) - 3) at WHERE get_byte(bytes, at + 1) != 32);
        END $$"""
    for table in _TABLES:
        # Every search reads the whole list of pending rows, so it is kept short.
        yield f"""CREATE INDEX {table}_trigrams ON {table} USING gin (transcripts_trigrams(search))
            WITH (gin_pending_list_limit = 256) WHERE search != ''"""


def create(apps, schema_editor):
    for statement in _on_sqlite() if schema_editor.connection.vendor == "sqlite" else _on_postgresql():
        schema_editor.execute(statement)


def drop(apps, schema_editor):
    if schema_editor.connection.vendor != "sqlite":
        schema_editor.execute("DROP FUNCTION transcripts_trigrams CASCADE")
        return
    for table in _TABLES:
        for event in ("added", "removed", "changed"):
            schema_editor.execute(f"DROP TRIGGER IF EXISTS {table}_{event}")  # A rebuild may have taken it.
    for table in ("trigram_places", "trigrams", "indexed"):
        schema_editor.execute(f"DROP TABLE transcripts_{table}")
