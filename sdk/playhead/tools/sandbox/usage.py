"""What a process and its descendants use together. The kernel's own limits hold for each one alone."""

import re
from contextlib import suppress
from pathlib import Path

from playhead.tools.sandbox.base import Limit, Limits

_HELD = re.compile(rb"^Rss(?:Anon|Shmem):\s+(\d+) kB", re.MULTILINE)


def exceeded(pid: int, limits: Limits) -> Limit | None:
    """Where there is no /proc, nothing is found."""
    waiting, processes, memory = [pid], 0, 0
    while waiting:
        process = Path(f"/proc/{waiting.pop()}")
        with suppress(OSError):  # It has ended meanwhile.
            memory += 1024 * sum(map(int, _HELD.findall((process / "status").read_bytes())))
            processes += 1
            for thread in (process / "task").iterdir():
                waiting += map(int, (thread / "children").read_bytes().split())
        if processes > limits.processes:
            return "processes"
    return "memory" if memory > limits.memory else None
