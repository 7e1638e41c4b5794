"""Background work in sessions of its own."""

from playhead.checks import Check, Command, Judged, Predicate, ToolsSucceeded
from playhead.tasks.group import Member, start_group
from playhead.tasks.host import Tasks
from playhead.tasks.reports import Report
from playhead.tasks.task import Task
from playhead.tasks.work import Goal, Step, Steps

__all__ = [
    "Check",
    "Command",
    "Goal",
    "Judged",
    "Member",
    "Predicate",
    "Report",
    "Step",
    "Steps",
    "Task",
    "Tasks",
    "ToolsSucceeded",
    "start_group",
]
