"""One HTTP request and its streamed answer, timed, bounded and captured."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

import httpx

from playhead.errors import ProtocolError
from playhead.events import Delta
from playhead.generation import Attempt
from playhead.models.connection import Timeouts
from playhead.redaction import masked

MAX_RESPONSE_BYTES = 64 * 1024 * 1024
_MAX_ERROR_BYTES = 1024 * 1024
_TRAILER_WAIT = 0.5
"""Seconds to wait for the end of the body after the closing event, so that the connection can be used again."""


class Reader(ABC):
    """Reads a successful response's body as it arrives."""

    done = False
    """The reply is whole, and whatever follows adds nothing."""

    @abstractmethod
    def feed(self, chunk: bytes) -> Iterable[Delta]:
        """Raises a `ModelError` when the stream reports one, or cannot be understood."""


async def exchange(
    client: httpx.AsyncClient,
    request: httpx.Request,
    attempt: Attempt,
    *,
    timeouts: Timeouts,
    max_bytes: int,
    reader: Reader | None = None,
    emit: Callable[[Delta], None] = lambda delta: None,
) -> None:
    """Fill in the attempt with all that arrives, also when this fails or is cancelled."""
    start, body = time.perf_counter(), bytearray()
    address = str(request.url.copy_with(query=None))
    request.extensions["timeout"] = {"connect": timeouts.connect}
    loop = asyncio.get_running_loop()
    response = None
    try:
        async with asyncio.timeout(timeouts.first_byte) as deadline:
            response = await client.send(request, stream=True)
            attempt.status, attempt.headers = response.status_code, masked(response.headers)
            async for chunk in response.aiter_bytes():
                if attempt.first_byte is None:
                    attempt.first_byte = time.perf_counter() - start
                body += chunk
                if not response.is_success and len(body) > _MAX_ERROR_BYTES:
                    break
                if len(body) > max_bytes:
                    raise ProtocolError(f"The answer from {address} is larger than the limit of {max_bytes:,} bytes.")
                if reader and reader.done:
                    continue
                for delta in reader.feed(chunk) if reader and response.is_success else ():
                    if attempt.first_token is None:
                        attempt.first_token = time.perf_counter() - start
                    emit(delta)
                deadline.reschedule(loop.time() + (_TRAILER_WAIT if reader and reader.done else timeouts.idle))
    except Exception as error:
        from playhead.models import transport

        if not isinstance(error, transport.FAULTS):
            raise
        # With a whole reply or an error status in hand, a broken tail changes nothing.
        if not (reader and reader.done) and (response is None or response.is_success):
            # No chain: aiohttp's errors print the whole URL, and its query may hold a key.
            raise transport.explained(error, address, timeouts, begun=bool(body)) from None
    finally:
        attempt.body, attempt.duration = bytes(body), time.perf_counter() - start
        if response is not None:
            await response.aclose()
