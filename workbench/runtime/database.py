import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

from django.db import Error, connection

P = ParamSpec("P")
T = TypeVar("T")


class DatabaseThread:
    """The runtime's one connection, kept off the event loop and away from the threads that serve pages."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="journal")

    async def __call__(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await asyncio.get_running_loop().run_in_executor(
            self._executor, _guarded, partial(work, *args, **kwargs)
        )

    async def close(self) -> None:
        await self(lambda: connection.close())
        self._executor.shutdown()


def _guarded(work: Callable[[], T]) -> T:
    try:
        return work()
    except Error:
        connection.close()  # It may be broken. The next query opens another.
        raise
