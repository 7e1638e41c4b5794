"""Opens an agent's toolsets side by side, and gives the agent as it is with all that they offer."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from playhead.entries import NoticeAdded, StateSaved
from playhead.errors import FatalToolError, PlayheadError, StoreError
from playhead.tools.base import Tool
from playhead.tools.toolset import Offer, Opening, Toolset

if TYPE_CHECKING:
    from playhead.agent import Agent

logger = logging.getLogger("playhead.tools")
_CLOSING = 10.0
"""Seconds that a toolset gets to close."""


@dataclass(frozen=True)
class Equipment:
    agent: "Agent"
    notices: list[NoticeAdded] = field(default_factory=list)
    savers: dict[str, Callable[[], Awaitable[str]]] = field(default_factory=dict)

    async def changes(self, saved: Mapping[str, str]) -> list[StateSaved | NoticeAdded]:
        """A state that cannot be saved must not cost the result of the call that made it."""
        found: list[StateSaved | NoticeAdded] = []
        for key, save in self.savers.items():
            try:
                if (value := await save()) != saved.get(key):
                    found.append(StateSaved(key=key, value=value))
            except Exception as error:
                found.append(NoticeAdded(source=key, text=f"The state of {key} could not be saved. {_reason(error)}"))
        return found


class _Holder:
    """Keeps one toolset open in a task of its own, since libraries built on anyio must close where they opened."""

    def __init__(self, toolset: Toolset, opening: Opening) -> None:
        self.name = toolset.name
        self.offer: asyncio.Future[Offer | Exception] = asyncio.get_running_loop().create_future()
        self._released = asyncio.Event()
        self.task = asyncio.create_task(self._hold(toolset, opening))

    async def _hold(self, toolset: Toolset, opening: Opening) -> None:
        try:
            async with toolset.open(opening) as offer:
                self.offer.set_result(offer)
                await self._released.wait()
        except Exception as error:
            if self.offer.done():
                logger.warning("%s did not close cleanly. %s", self.name, _reason(error))
            else:
                self.offer.set_result(error)
        finally:
            self.offer.cancel()

    def release(self) -> None:
        self._released.set()
        if not self.offer.done():
            self.task.cancel()


@asynccontextmanager
async def equipped(
    agent: "Agent", opening: Opening, saved: Mapping[str, str] | None = None, stop: asyncio.Future[None] | None = None
) -> AsyncIterator[Equipment]:
    """Once `stop` is done, those that are still opening are left out."""
    if not agent.toolsets:
        yield Equipment(agent)
        return
    holders = [_Holder(each, replace(opening, saved=(saved or {}).get(each.name))) for each in agent.toolsets]
    try:
        for holder in holders:
            either: list[asyncio.Future[Any]] = [holder.offer, stop or holder.offer]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        ready = [holder for holder in holders if holder.offer.done() and not holder.offer.cancelled()]
        yield _joined(agent, [(holder.name, holder.offer.result()) for holder in ready])
    finally:
        for holder in holders:
            holder.release()
        try:
            await asyncio.wait([holder.task for holder in holders], timeout=_CLOSING)
        finally:
            for holder in holders:
                holder.task.cancel()


def _joined(agent: "Agent", offers: list[tuple[str, Offer | Exception]]) -> Equipment:
    tools: dict[str, Tool] = {}
    notices: list[NoticeAdded] = []
    for name, offer in offers:
        if isinstance(offer, FatalToolError | StoreError):
            raise offer
        if isinstance(offer, Exception):
            notices.append(NoticeAdded(source=name, text=f"The tools of {name} are off. {_reason(offer)}"))
            continue
        notices += [NoticeAdded(source=name, text=text) for text in offer.notices]
        for tool in offer.tools:
            if agent.tool(tool.name) or tools.setdefault(tool.name, tool) is not tool:
                text = f"The tool {tool.name!r} of {name} is off, since the agent has another of that name."
                notices.append(NoticeAdded(source=name, text=text))
    made = {name: offer for name, offer in offers if isinstance(offer, Offer)}
    instructions = [instruction for offer in made.values() for instruction in offer.instructions]
    savers = {name: offer.save for name, offer in made.items() if offer.save}
    brought = {each.name for strategy in agent.strategies for each in strategy.tools}
    essential = [tool.name for name, offer in made.items() if name in brought for tool in offer.tools]
    ready = agent.extended(list(tools.values()), instructions, essential=essential)
    ready.toolsets = ()
    return Equipment(ready, notices, savers)


def _reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) if isinstance(error, PlayheadError) else f"{type(error).__name__}: {error}"
