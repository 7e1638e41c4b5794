"""Hints for failed tool calls, lessons from the fixes that worked, and a helper for an agent that stays stuck."""

from playhead.strategies.reflection.stores import FileLessons, Lesson, LessonStore, MemoryLessons
from playhead.strategies.reflection.strategy import Reflection

__all__ = ["FileLessons", "Lesson", "LessonStore", "MemoryLessons", "Reflection"]
