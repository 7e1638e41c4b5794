"""Sees queued runs and jobs through. The rows are the truth, so a lost wake-up costs a second at most."""

import asyncio
import contextlib
import contextvars
import logging
from typing import Any
from uuid import UUID

from django.conf import settings
from django.db import connection

from apps.cron import clock as cron
from apps.sessions.live import WORK, Watcher, hub
from apps.tasks import engine as tasks
from workbench.runtime.database import DatabaseThread
from workbench.runtime.jobs import JobWorker
from workbench.runtime.notices import NoticeWorker
from workbench.runtime.runs import RunWorker
from workbench.runtime.worker import Worker

logger = logging.getLogger(__name__)
_KINDS: tuple[type[Worker[Any]], ...] = (RunWorker, JobWorker, NoticeWorker)
_CLOCKS = (cron.tick, tasks.tick)
"""They only write rows: a task for each slot that is due, then the next run of each task."""
_POLL = 1.0
"""Seconds between looks for rows that another process wrote."""


def _turn_clocks() -> None:
    for clock in _CLOCKS:
        try:
            clock()
        except Exception:
            logger.exception("%s failed, and will be tried again", clock.__module__)
            connection.close()  # It may be broken. The next query opens another.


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
                    was_idle = not self._workers  # Work that ends during a tick is followed up by the next.
                    await self._tick()
                    if until_idle and was_idle and not self._workers:
                        break
                    await self._rest(watcher)
            finally:
                await self._shut_down()

    async def _shut_down(self) -> None:
        working = list(self._workers.values())
        drains = [asyncio.create_task(worker.drain()) for worker, _ in working]
        if drains:
            await asyncio.wait(drains, timeout=settings.DRAIN_SECONDS)
        for task in (tasks := [*drains, *(task for _, task in working)]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        try:
            for worker, _ in working:
                await self._database(worker.release)
        except Exception:
            logger.exception("Could not release the work, which the next start will take for a crash")
        await self._database.close()

    async def _rest(self, watcher: Watcher) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_POLL):
                await watcher.changes()

    async def _tick(self) -> None:
        await self._database(_turn_clocks)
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
