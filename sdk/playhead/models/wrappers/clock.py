import asyncio
import time


class Clock:
    """Time as the wrappers see it, in seconds. A test passes a subclass, and so never has to wait."""

    def now(self) -> float:
        return time.monotonic()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
