"""What the loop has at hand while it works on a run. Nothing here needs to survive a crash."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from playhead.events import Event
from playhead.journal import Journal

if TYPE_CHECKING:
    from playhead.agent import Agent


@dataclass(frozen=True, slots=True)
class Run:
    agent: "Agent"
    journal: Journal
    context: Any
    """The caller's own data, for tools."""
    emit: Callable[[Event], None]
    stop: asyncio.Future[None]
    """Done once someone has asked for a stop. The loop itself is never cancelled, so no write is torn."""

    @property
    def stopping(self) -> bool:
        return self.stop.done()

    async def wait(self, task: asyncio.Task[Any], *, timeout: float | None = None) -> None:
        """Wait until the task is done, the time is up, or the run is to stop."""
        await asyncio.wait((task, self.stop), timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
