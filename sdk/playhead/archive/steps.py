"""A list written as what it shares with the list before it, which keeps a file's growth linear.

A step is `[start, count]`, to copy that stretch of the earlier list, or an object, to add one member. The copies may
add up to no more than the earlier list's length, so no list can outgrow the file that describes it.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

H = TypeVar("H", bound=Hashable)
T = TypeVar("T")


def between(before: Sequence[H], after: Sequence[H], write: Callable[[H], dict[str, Any]]) -> list[Any]:
    unused: defaultdict[H, list[int]] = defaultdict(list)
    for position in reversed(range(len(before))):
        unused[before[position]].append(position)
    steps: list[Any] = []
    for member in after:
        if not (positions := unused.get(member)):
            steps.append(write(member))
        elif steps and isinstance(steps[-1], list) and sum(steps[-1]) == positions[-1]:
            steps[-1][1] += 1
            positions.pop()
        else:
            steps.append([positions.pop(), 1])
    return steps


def follow(before: Sequence[T], steps: Sequence[object], read: Callable[[object], T]) -> tuple[T, ...]:
    """Raises ValueError for a step that cannot be taken."""
    after: list[T] = []
    copied = 0
    for step in steps:
        match step:
            case [int(start), int(count)]:
                copied += count
                if start < 0 or count < 1 or max(start + count, copied) > len(before):
                    raise ValueError("it copies more than the model call before it has")
                after += before[start : start + count]
            case _:
                after.append(read(step))
    return tuple(after)
