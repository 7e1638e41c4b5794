"""One session with a server, from its handshake to its end."""

import asyncio
from abc import ABC, abstractmethod
from contextlib import AbstractAsyncContextManager
from typing import Any

import anyio
from mcp import Client, MCPError
from mcp.types import Implementation
from pydantic import ValidationError

from playhead._version import __version__
from playhead.errors import ToolError
from playhead.tools.mcp.client.catalogue import Catalogue
from playhead.tools.mcp.failures import Secrets, causes

_GOODBYE = 3.0
"""Seconds for telling an HTTP server that the session is over."""


class Wire(ABC):
    """What differs between stdio and HTTP. Each connection has its own."""

    def __init__(self) -> None:
        self.secrets = Secrets()

    @abstractmethod
    def streams(self) -> AbstractAsyncContextManager[Any]:
        """The `mcp` package's transport."""

    @abstractmethod
    async def failure(self, error: BaseException) -> ToolError:
        """Why the server could not be reached or did not answer, and what to do about it."""

    @property
    def ended(self) -> bool:
        return False


def plainly(error: BaseException) -> str:
    cause = next(causes(error))
    if isinstance(cause, ValidationError):  # Its own text quotes the answer, cut where no mask would match.
        return "Its answer does not follow the MCP protocol."
    if isinstance(cause, MCPError):
        return f"{cause.error.message[:1000].rstrip('.')}."
    return f"{type(cause).__name__}: {str(cause)[:1000].rstrip('.')}."


class Connection:
    """It lives in a task of its own, since anyio closes things where it opened them and any call may reconnect."""

    def __init__(self, wire: Wire, timeout: float) -> None:
        self.wire = wire
        self.catalogue = Catalogue()
        self._client: Client | None = None
        self._error: BaseException = TimeoutError(f"It did not answer within {timeout:g} seconds.")
        self._settled, self._closing = asyncio.Event(), asyncio.Event()
        # Unlike the task's own cancellation, this lets the library stop a process in good order.
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + timeout)
        self.task = asyncio.create_task(self._hold())

    @property
    def over(self) -> bool:
        return self.task.done() or self._closing.is_set() or self.wire.ended

    async def client(self) -> Client:
        await self._settled.wait()
        if self._client is None:
            raise await self.wire.failure(self._error)
        return self._client

    def close(self) -> None:
        if not self._closing.is_set():
            self._closing.set()
            self._scope.deadline = anyio.current_time() + (_GOODBYE if self._client else 0)

    async def _hold(self) -> None:
        try:
            with self._scope:
                async with Client(
                    self.wire.streams(),
                    client_info=Implementation(name="playhead", version=__version__),
                    middleware=[self.catalogue.sift],
                    cache=None,
                    validate_tool_results=False,  # By then the work is done, and the model should hear of it.
                ) as self._client:
                    if not self._closing.is_set():
                        self._scope.deadline = float("inf")
                    self._settled.set()
                    await self._closing.wait()
        except Exception as error:
            self._error = error
        finally:
            self._client = None
            self._settled.set()
