from playhead.sessions.postgres.store import PostgresStore as PostgresStore
