"""The page's socket. The page asks for a frame, naming the last entry that it has, and gets one when there is news.

So at most one frame is ever on its way, a slow page just gets larger steps, and a page that reconnects needs
nothing special.
"""

import asyncio
import json
import logging
import time
from typing import Any
from uuid import UUID

from autobahn.exception import Disconnected
from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer

from apps.accounts.models import User
from apps.sessions import frames, live
from apps.sessions.models import Session

logger = logging.getLogger(__name__)
_FRAME_GAP = 0.04
"""The least time between frames, in seconds. Deltas that arrive in it travel together."""
_GONE, _BAD_MESSAGE, _FAULT = 4404, 4400, 1011


class PageConsumer(AsyncWebsocketConsumer):
    _pump: asyncio.Task[None] | None = None

    async def connect(self) -> None:
        scope: Any = self.scope
        self._user: User = scope["user"]
        self._session: UUID | None = scope["url_route"]["kwargs"].get("pk")
        self._has: UUID | None = None
        self._shape: str | None = None
        self._signals = {live.sessions_of(self._user.pk): "list-changed", live.jobs_of(self._user.pk): "jobs-changed"}
        self._sign_out = live.sign_out_of(scope["session"].session_key)
        self._asked = asyncio.Event()
        if not self._user.is_authenticated or not await database_sync_to_async(self._may_watch)():
            await self.close()
            return
        await self.accept()
        self._pump = asyncio.create_task(self._serve())

    def _may_watch(self) -> bool:
        return not self._session or Session.objects.visible_to(self._user).filter(pk=self._session).exists()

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
        if self._pump:
            self._pump.cancel()

    async def _serve(self) -> None:
        topics = list(self._signals)
        if self._session:
            topics += [live.entries_of(self._session), live.preview_of(self._session)]
        try:
            with live.hub.watch(self._sign_out, *topics) as watcher:
                for topic in topics:  # Anything may have changed since the page was made.
                    watcher.wake(topic)
                await self._send_frames(watcher)
        except Disconnected:
            pass  # The page began to close while a frame was being drawn. Daphne reports that only once it has closed.
        except Session.DoesNotExist:
            await self.close(_GONE)
        except Exception:
            logger.exception("A live page failed")
            await self.close(_FAULT)

    async def _send_frames(self, watcher: live.Watcher) -> None:
        writer = frames.PreviewWriter()
        while True:
            await self._asked.wait()
            changed = await watcher.changes()
            if self._sign_out in changed:
                await self.close(_GONE)
                return
            began = time.perf_counter()
            if frame := await self._frame(changed, writer):
                self._asked.clear()
                await self.send(frame)
                # A reply that is costly to draw gets fewer frames, so that no page can take over the server.
                await asyncio.sleep(min(max(_FRAME_GAP, 3 * (time.perf_counter() - began)), 0.5))

    async def _frame(self, changed: set[live.Topic], writer: frames.PreviewWriter) -> str:
        html = "".join(frames.signal(name) for topic, name in self._signals.items() if topic in changed)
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
