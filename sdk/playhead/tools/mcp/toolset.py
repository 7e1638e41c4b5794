"""What both kinds of server have in common: from a listing to the tools that an agent is offered."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, TypedDict, Unpack, get_args

from playhead.errors import ConfigError, ToolError
from playhead.tools.base import DEFAULT_TIMEOUT, Risk, Tool
from playhead.tools.mcp.failures import SignInNeeded, import_client
from playhead.tools.mcp.listing import Listing, ServerStatus
from playhead.tools.mcp.tools import RemoteTool, SignInTool
from playhead.tools.toolset import Offer, Opening, Toolset

if TYPE_CHECKING:
    from playhead.tools.mcp.client import Link, Wire

CONNECT_TIMEOUT = 30.0
_OFFERS_SIGN_IN = "offers the sign-in tool"


class Options(TypedDict, total=False):
    risks: Mapping[str, Risk]
    """By the server's own name for each tool. Any other is sensitive."""
    without: Collection[str]
    """Tools that are not offered."""
    timeout: float | None
    """Seconds for one call."""
    connect_timeout: float
    """Seconds to connect, and as many again to list the tools."""
    known: Listing | None
    """From an earlier status. Its tools are offered while the server waits for a sign-in."""
    on_status: Callable[[ServerStatus], Awaitable[None]] | None
    """Hears how each opening went."""


class MCPServer(Toolset):
    """One server's tools, each named `<label>__<tool>`. It holds no connection itself, so runs can share it."""

    def __init__(self, label: str, **options: Unpack[Options]) -> None:
        if not (isinstance(label, str) and label.strip() and label.isprintable()):
            raise ConfigError(f"{label!r} cannot name an MCP server. Give it one line of text.")
        if unknown := options.keys() - Options.__optional_keys__:
            raise ConfigError(f"An MCP server has no option {min(unknown)!r}.")
        self.label = label.strip()
        self.name = f"MCP server {self.label}"
        self.risks = dict(options.get("risks", {}))
        self.without = frozenset(options.get("without", ()))
        self.timeout = options.get("timeout", DEFAULT_TIMEOUT)
        self.connect_timeout = options.get("connect_timeout", CONNECT_TIMEOUT)
        self.known = options.get("known")
        self.on_status = options.get("on_status")
        for tool, risk in self.risks.items():
            if risk not in get_args(Risk):
                raise ConfigError(f"The risk of {tool!r} is {risk!r}. Use one of: {', '.join(get_args(Risk))}.")

    @abstractmethod
    def _wire(self) -> "Wire": ...

    async def sign_in_link(self) -> str | None:
        return None

    async def check(self) -> ServerStatus:
        """Connect, list the tools and leave. A failure is in the status, and is not raised."""
        async with self._linked() as link:
            return await self._status(link)

    @asynccontextmanager
    async def open(self, opening: Opening) -> AsyncIterator[Offer]:
        async with self._linked() as link:
            if opening.session is None and self.known:  # Nothing will be called, so nothing need be started.
                yield self._offer(self.known, link, opening)
                return
            status = await self._status(link)
            if status.state == "failed":
                raise ToolError(status.detail)
            yield self._offer(status.listing or self.known, link, opening)

    @asynccontextmanager
    async def _linked(self) -> AsyncIterator["Link"]:
        await import_client()
        from playhead.tools.mcp.client import Link

        link = Link(self._wire, self.connect_timeout)
        try:
            yield link
        finally:
            await link.close()

    async def _status(self, link: "Link") -> ServerStatus:
        try:
            about, listing = await link.listing()
            status = ServerStatus("ready", about, listing)
        except ToolError as error:
            status = ServerStatus("sign_in" if isinstance(error, SignInNeeded) else "failed", str(error))
        if self.on_status:
            await self.on_status(status)
        return status

    def _offer(self, listing: Listing | None, link: "Link", opening: Opening) -> Offer:
        listed = [tool for tool in listing.tools if tool.name not in self.without] if listing else []
        tools: list[Tool] = [RemoteTool(self, tool, link) for tool in listed]
        notices = [f"{self.name}: {text}" for text in listing.notices] if listing else []
        if listing and opening.saved != _OFFERS_SIGN_IN:
            return Offer(tools=tools, notices=notices)
        # It stays on this branch, since the call that paused the run is made again after the sign-in.
        return Offer(tools=[*tools, SignInTool(self, link, tools)], notices=notices, save=_offers_sign_in)

    def __repr__(self) -> str:
        return f"<{self.name}>"


async def _offers_sign_in() -> str:
    return _OFFERS_SIGN_IN
