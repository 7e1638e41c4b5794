from playhead.sessions.postgres.store import PostgresStore

__all__ = ["PostgresStore"]
