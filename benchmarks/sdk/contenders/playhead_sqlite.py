from playhead import SQLiteStore

from . import Run, playhead


def build(url: str, model: str) -> Run:
    return playhead.build(url, model, SQLiteStore(f"{model}.db"))
