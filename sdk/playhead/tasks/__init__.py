"""Background work in sessions of its own."""

from playhead.checks import Check, Command, Judged, Predicate, ToolsSucceeded
from playhead.tasks.work import Goal, Step, Steps

__all__ = ["Check", "Command", "Goal", "Judged", "Predicate", "Step", "Steps", "ToolsSucceeded"]
