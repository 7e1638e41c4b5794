"""How Daphne takes in a request's body: no more than its route allows, and never whole in memory.

Left to itself, it stores a body of any size, parses a form on the event loop, and then queues all of it in memory.
"""

import asyncio
import io
import sys
from collections.abc import Awaitable, Callable
from tempfile import SpooledTemporaryFile
from typing import Any
from urllib.parse import unquote

from daphne.http_protocol import WebRequest
from django.conf import settings
from twisted.web import http

from apps.common import bodies
from apps.common.rest.sequels import Message, Receive, Send, daphnes_request

_PIECE = 256 * 1024
_IDLE_SECONDS = 60


class _Request(WebRequest):  # type: ignore[misc]
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.body = SpooledTemporaryFile(_PIECE)  # noqa: SIM115 - it outlives this call
        self.content = io.BytesIO()  # All that Twisted and Daphne see of it.

    def gotLength(self, length: int | None) -> None:  # noqa: N802 - Twisted's names, here and below
        pass

    def handleContentChunk(self, data: bytes) -> None:  # noqa: N802
        self.body.write(data)

    def connectionLost(self, reason: object) -> None:  # noqa: N802
        if self.application_queue is None:  # Otherwise `Bodies` has it.
            self.body.close()
        super().connectionLost(reason)


class _Connection(http.HTTPChannel):
    """Hands a request on as soon as it is known to be too large, for Django to refuse in its usual words."""

    requestFactory: Any = _Request  # noqa: N815
    _path: Any
    _refusing = False

    def allHeadersReceived(self) -> None:  # noqa: N802
        if self.length and self._is_too_large(self.length):
            self._refuse()
            self.length = 0
        super().allHeadersReceived()  # type: ignore[no-untyped-call]

    def rawDataReceived(self, data: bytes) -> None:  # noqa: N802
        if self._refusing:
            return
        super().rawDataReceived(data)
        if self.length is None and self._is_too_large(self.requests[-1].body.tell()):  # It comes in chunks.
            self._refuse()
            self.allContentReceived()

    def allContentReceived(self) -> None:  # noqa: N802
        request = self.requests[-1]
        if self.length is None or self._refusing:
            # No route takes the largest, so a body that was cut off can never pass for a whole one.
            length = sys.maxsize if self._refusing else request.body.tell()
            request.requestHeaders.setRawHeaders(b"Content-Length", [b"%d" % length])
            request.requestHeaders.removeHeader(b"Transfer-Encoding")
        super().allContentReceived()  # type: ignore[no-untyped-call]

    def requestDone(self, request: Any) -> None:  # noqa: N802
        if not self._refusing:
            super().requestDone(request)  # type: ignore[no-untyped-call]
            return
        # A browser reads no answer before it has sent everything, so the rest is read and dropped until it hangs up.
        self.requests.remove(request)
        transport: Any = self.transport
        transport.loseWriteConnection()
        self.setTimeout(_IDLE_SECONDS)  # type: ignore[no-untyped-call]

    def _is_too_large(self, length: int) -> bool:
        if length <= settings.MAX_BODY_BYTES:
            return False
        path = unquote(self._path.partition(b"?")[0].decode("latin-1"))
        kind = (self.requests[-1].getHeader(b"Content-Type") or b"").decode("latin-1")
        return length > bodies.limit(self._command.decode(), path, kind)

    def _refuse(self) -> None:
        self._refusing, request = True, self.requests[-1]
        request.body.truncate(0)
        request.requestHeaders.removeHeader(b"Expect")  # A client that asks first is not told to go on.
        request.responseHeaders.setRawHeaders(b"Connection", [b"close"])


class Connections(http.HTTPFactory):
    """In place of Daphne's factory."""

    protocol: Any = _Connection

    def __init__(self, server: object) -> None:
        super().__init__()
        self.server = server


class Bodies:
    """Wraps the ASGI application, and gives it each body a piece at a time."""

    def __init__(self, application: Callable[..., Awaitable[None]]) -> None:
        self._application = application

    async def __call__(self, scope: dict[str, Any], receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._application(scope, receive, send)
            return
        with daphnes_request(send).body as body:
            body.seek(0)

            async def read() -> Message:
                if not body.closed and (piece := body.read(_PIECE)):
                    await asyncio.sleep(0)  # Or a large one would hold up every other request.
                    return {"type": "http.request", "body": piece, "more_body": True}
                body.close()
                return await receive()

            await self._application(scope, read, send)
