"""The page's socket. The page asks for a frame, naming the last entry that it has, and gets one when there is news.

So at most one frame is ever on its way, a slow page just gets larger steps, and a page that reconnects needs
nothing special.
"""

import asyncio
import contextlib
import json
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any
from uuid import UUID

from autobahn.exception import Disconnected
from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer

from apps.accounts.models import User
from apps.sessions import access, audience, frames, live, passes
from apps.sessions.models import Session

logger = logging.getLogger(__name__)
_FRAME_GAP = 0.04
"""The least time between frames, in seconds. Deltas that arrive in it travel together."""
_CHECK_GAP = 2
"""The most time between two checks that a page is still allowed, in seconds."""
_GONE, _BAD_MESSAGE, _FAULT = 4404, 4400, 1011


class PageConsumer(AsyncWebsocketConsumer):
    _tasks: tuple[asyncio.Task[None], ...] = ()

    async def connect(self) -> None:
        scope: Any = self.scope
        self._user: User = scope["user"]
        self._session: UUID | None = scope["url_route"]["kwargs"].get("pk")
        self._has: UUID | None = None
        self._shape: str | None = None
        self._signals = {
            live.sessions_of(self._user.pk): "list-changed",
            audience.TEAM: "list-changed",
            live.jobs_of(self._user.pk): "jobs-changed",
        }
        self._key: str = scope["session"].session_key
        self._reader: passes.Reader | None = None
        self._asked = asyncio.Event()
        if not self._user.is_authenticated or not await database_sync_to_async(self._admit)():
            await self.close()
            return
        await self.accept()
        # Side by side, since a page that asks for no more frames must be closed too.
        self._tasks = tuple(asyncio.create_task(self._until_closed(work)) for work in (self._serve, self._guard))

    def _admit(self) -> bool:
        if not self._session:
            return True
        self._reader = passes.Reader.of(self._user.pk, self._session)
        return self._reader.is_owner or access.may_read(self._user.pk, self._session)

    async def dispatch(self, message: dict[str, Any]) -> None:
        # The base class visits the database thread before each message, which would queue every page behind it.
        await getattr(self, message["type"].replace(".", "_"))(message)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        try:
            message = json.loads(text_data or "")
            self._has, self._shape = UUID(message["has"]) if message["has"] else None, message.get("shape")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            await self.close(_BAD_MESSAGE)
        else:
            self._asked.set()

    async def disconnect(self, code: int) -> None:
        for task in self._tasks:
            task.cancel()

    async def _until_closed(self, work: Callable[[], Awaitable[None]]) -> None:
        code = _GONE
        try:
            with contextlib.suppress(Session.DoesNotExist):
                await work()
        except Disconnected:
            return  # The page began to close while a frame was being drawn. Daphne reports that only later.
        except Exception:
            logger.exception("A live page failed")
            code = _FAULT
        for task in self._tasks:
            if task is not asyncio.current_task():
                task.cancel()
        await self.close(code)

    async def _guard(self) -> None:
        """Returns once the person is signed out or disabled, or may no longer read the session."""
        endings = {live.sign_out_of(self._key), audience.access_of(self._user.pk)}
        with (
            live.hub.watch(*endings, audience.SHARE_ENDED) as watcher,
            passes.sign_in_of(self._user, self._key) as ticket,
        ):
            while True:
                with contextlib.suppress(TimeoutError):
                    # All pages look at the same moment, so they share their queries.
                    async with asyncio.timeout(_CHECK_GAP - time.monotonic() % _CHECK_GAP):
                        if endings & await watcher.changes():
                            return
                if not await passes.signed_in(ticket) or (self._reader and not await self._reader.may_read()):
                    return

    async def _serve(self) -> None:
        topics = list(self._signals)
        if self._session:
            topics += [live.entries_of(self._session), live.preview_of(self._session)]
        with live.hub.watch(*topics) as watcher:
            for topic in topics:  # Anything may have changed since the page was made.
                watcher.wake(topic)
            await self._send_frames(watcher)

    async def _send_frames(self, watcher: live.Watcher) -> None:
        writer = frames.PreviewWriter()
        while True:
            await self._asked.wait()
            changed = await watcher.changes()
            began = time.perf_counter()
            if frame := await self._frame(changed, writer):
                self._asked.clear()
                await self.send(frame)
                # A reply that is costly to draw gets fewer frames, so that no page can take over the server.
                await asyncio.sleep(min(max(_FRAME_GAP, 3 * (time.perf_counter() - began)), 0.5))

    async def _frame(self, changed: set[live.Topic], writer: frames.PreviewWriter) -> str:
        html = "".join(map(frames.signal, sorted({name for topic, name in self._signals.items() if topic in changed})))
        if not self._session:
            return html
        if live.entries_of(self._session) in changed:
            stored = database_sync_to_async(frames.stored)
            update, self._has, self._shape = await stored(self._session, self._user, self._has, self._shape)
            html += update
        preview = live.hub.previews.get(self._session)
        return html + await asyncio.to_thread(
            writer.frame, preview if preview and preview.after == str(self._has) else None
        )
