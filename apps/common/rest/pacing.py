"""Backpressure for Daphne, whose `send` returns at once and buffers whatever the client has not read."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Any

from apps.common.rest.sequels import Send


class _Producer:
    """What Twisted tells when a connection's buffer fills and empties. The names are its own."""

    def __init__(self, room: asyncio.Event) -> None:
        self.pauseProducing = self.stopProducing = room.clear
        self.resumeProducing = room.set


@contextlib.contextmanager
def room_to_write(send: Send) -> Iterator[asyncio.Event]:
    """An event that is set while the client keeps up. Other ASGI servers wait in `send`, so there it stays set."""
    room = asyncio.Event()
    room.set()
    # Daphne's `send` is a partial over its Twisted request, and ASGI gives no other way to that.
    request: Any = next((each for each in getattr(send, "args", ()) if hasattr(each, "registerProducer")), None)
    if request and request.channel:
        request.registerProducer(_Producer(room), True)
    try:
        yield room
    finally:
        if request and request.channel:
            request.unregisterProducer()
