"""Notes that an agent keeps for a session, for one person, or for the team."""

from playhead.strategies.memory.notes import Note, NoteStore, Place
from playhead.strategies.memory.stores import MemoryNotes, SQLiteNotes
from playhead.strategies.memory.strategy import Memory

__all__ = ["Memory", "MemoryNotes", "Note", "NoteStore", "Place", "SQLiteNotes"]
