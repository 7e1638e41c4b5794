"""Drives one claimed run through the SDK."""

import asyncio
import logging

from apps.agents.building import build_agent
from apps.sessions import claims
from apps.sessions.live import hub
from apps.sessions.models import Run
from playhead import PlayheadError, RunStream, Session
from playhead.entries import Failure
from playhead.errors import SessionConflict
from workbench.runtime.database import DatabaseThread
from workbench.runtime.store import RunStore

logger = logging.getLogger(__name__)


class RunJob:
    def __init__(self, run: Run, database: DatabaseThread) -> None:
        self.run = run
        self._database = database
        self._stream: RunStream | None = None
        self._stopping = False

    def stop(self) -> None:
        self._stopping = True
        if self._stream:
            self._stream.stop()

    async def work(self) -> None:
        """Cancelling this drops the work and writes nothing, so the run can be picked up again."""
        try:
            await self._drive()
        except SessionConflict:
            pass  # The session was deleted, or the claim was taken away.
        except Exception as error:
            if not isinstance(error, PlayheadError) or error.code == PlayheadError.code:
                logger.exception("Run %s failed unexpectedly", self.run.pk)
            known = error if isinstance(error, PlayheadError) else PlayheadError(f"{type(error).__name__}: {error}")
            # The loop records its own failures. This is for those that came before it began.
            await self._database(claims.fail, self.run, Failure.of(known))

    async def _drive(self) -> None:
        agent = await self._database(lambda: build_agent(self.run.revision))
        session = self.run.session_id
        stream = self._stream = agent.stream(session=Session(RunStore(self.run, self._database), str(session)))
        if self._stopping:
            stream.stop()
        relay = asyncio.create_task(self._relay(stream))
        try:
            await asyncio.shield(relay)  # Cancelling the reader itself would end the run as stopped.
        except asyncio.CancelledError:
            stream.abandon()
            await asyncio.gather(relay, return_exceptions=True)
            raise

    async def _relay(self, stream: RunStream) -> None:
        with hub.previewing(self.run.session_id) as show:
            async for event in stream:
                show(event)
