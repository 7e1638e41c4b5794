"""What the loop has at hand while it works on a run. Nothing here needs to survive a crash."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from playhead.compaction.search import SPEC, SearchFolded
from playhead.entries import Entry, NoticeAdded
from playhead.equipping import Equipment
from playhead.events import Event
from playhead.journal import Journal
from playhead.tools.base import Tool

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
    equipment: Equipment | None = None

    @property
    def stopping(self) -> bool:
        return self.stop.done()

    def tool(self, name: str) -> Tool | None:
        folded = self.journal.context.folded
        return self.agent.tool(name) or (SearchFolded(folded) if folded and name == SPEC.name else None)

    async def saved_states(self) -> list[Entry]:
        """What the toolsets have changed. A stop does not wait for it: the next opening saves that."""
        if not (self.equipment and self.equipment.savers) or self.stopping:
            return []
        return self.news(await self.equipment.changes(self.journal.standing.saved))

    def news(self, entries: Iterable[Entry]) -> list[Entry]:
        """Without the notices that this run has given already."""
        given = self.journal.state.notices
        return [entry for entry in entries if not (isinstance(entry, NoticeAdded) and entry.text in given)]

    async def wait(self, task: asyncio.Task[Any], *, timeout: float | None = None) -> None:
        """Wait until the task is done, the time is up, or the run is to stop."""
        await asyncio.wait((task, self.stop), timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
