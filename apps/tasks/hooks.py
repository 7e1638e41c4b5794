"""Where the apps above this one hear of a task, in the transaction of the change."""

from collections.abc import Callable

from apps.tasks.models import Task

ended: list[Callable[[Task], None]] = []
paused: list[Callable[[Task], None]] = []
