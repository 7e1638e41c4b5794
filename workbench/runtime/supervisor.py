"""Sees queued runs and jobs through. The rows are the truth, so a lost wake-up costs a second at most."""

import asyncio
import contextlib
import contextvars
import logging
from typing import Any
from uuid import UUID

from apps.sessions.live import WORK, Watcher, hub
from workbench.runtime.database import DatabaseThread
from workbench.runtime.jobs import JobWorker
from workbench.runtime.runs import RunWorker
from workbench.runtime.worker import Worker

logger = logging.getLogger(__name__)
_KINDS: tuple[type[Worker[Any]], ...] = (RunWorker, JobWorker)
_POLL = 1.0
"""Seconds between looks for rows that another process wrote."""


class Supervisor:
    def __init__(self) -> None:
        self._database = DatabaseThread()
        self._workers: dict[UUID, tuple[Worker[Any], asyncio.Task[None]]] = {}
        """By claim."""
        self._stopping = False

    def stop(self) -> None:
        self._stopping = True
        hub.notify(WORK)

    async def run(self, *, until_idle: bool = False) -> None:
        """Work until stopped. What is unfinished then is continued at the next start."""
        with hub.watch(WORK) as watcher:
            try:
                while not self._stopping:
                    await self._tick()
                    if until_idle and not self._workers:
                        break
                    await self._rest(watcher)
            finally:
                tasks = [task for _, task in self._workers.values()]
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
                await self._database.close()

    async def _rest(self, watcher: Watcher) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_POLL):
                await watcher.changes()

    async def _tick(self) -> None:
        for kind in _KINDS:
            held = {claim: worker for claim, (worker, _) in self._workers.items() if isinstance(worker, kind)}
            try:
                work = await self._database(kind.survey, set(held))
            except Exception:
                logger.exception("Could not look for work, and will try again")
                continue
            for claim in work.to_stop:
                held[claim].stop()
            for row in work.claimed:
                self._start(row.claim, kind(row, self._database))

    def _start(self, claim: UUID, worker: Worker[Any]) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            del self._workers[claim]
            if not task.cancelled() and (error := task.exception()):
                logger.error("The failure of %s could not be recorded", worker.row, exc_info=error)
                return  # Its row is still open. Waking now would claim it again at once, and spin.
            hub.notify(WORK)

        # A fresh context, so that nothing of the request which woke the supervisor is inherited.
        task = asyncio.create_task(worker.work(), context=contextvars.Context())
        task.add_done_callback(ended)
        self._workers[claim] = (worker, task)
