"""Claims queued runs and sees them through. The rows are the truth, so a lost wake-up costs a second at most."""

import asyncio
import contextlib
import contextvars
import logging
from uuid import UUID

from apps.sessions import claims
from apps.sessions.live import WORK, Watcher, hub
from apps.sessions.models import Run
from workbench.runtime.database import DatabaseThread
from workbench.runtime.runs import RunJob

logger = logging.getLogger(__name__)
_POLL = 1.0
"""Seconds between looks for rows that another process wrote."""


class Supervisor:
    def __init__(self) -> None:
        self._database = DatabaseThread()
        self._jobs: dict[UUID, tuple[RunJob, asyncio.Task[None]]] = {}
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
                    if until_idle and not self._jobs:
                        break
                    await self._rest(watcher)
            finally:
                tasks = [task for _, task in self._jobs.values()]
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
                await self._database.close()

    async def _rest(self, watcher: Watcher) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_POLL):
                await watcher.changes()

    async def _tick(self) -> None:
        try:
            work = await self._database(claims.survey, set(self._jobs))
        except Exception:
            logger.exception("Could not look for work, and will try again")
            return
        for claim in work.to_stop & self._jobs.keys():
            self._jobs[claim][0].stop()
        for run in work.claimed:
            self._start(run)

    def _start(self, run: Run) -> None:
        job, claim = RunJob(run, self._database), run.claim
        assert claim is not None

        def ended(task: asyncio.Task[None]) -> None:
            del self._jobs[claim]
            if not task.cancelled() and (error := task.exception()):
                logger.error("Run %s could not record its failure", run.pk, exc_info=error)
                return  # Its row is still open. Waking now would claim it again at once, and spin.
            hub.notify(WORK)

        # A fresh context, so that nothing of the request which woke the supervisor is inherited.
        task = asyncio.create_task(job.work(), context=contextvars.Context())
        task.add_done_callback(ended)
        self._jobs[claim] = (job, task)
