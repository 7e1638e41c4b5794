import asyncio

from apps.webhooks import outbox, sending
from apps.webhooks.models import Notice
from playhead.entries import Failure
from workbench.runtime.handler import Handler


class NoticeHandler(Handler[Notice]):
    """Makes one try at sending a notice. One that a shutdown drops is made again, under the same id."""

    _request: asyncio.Future[sending.Answer] | None = None

    def stop(self) -> None:
        # Its row has gone, so there is nothing to write.
        if self._request:
            self._request.cancel()

    def _fail(self, failure: Failure) -> None:
        outbox.record(self.row, sending.Answer(error=failure.message))

    async def _drive(self) -> None:
        self._request = asyncio.ensure_future(sending.send(self.row))
        await self._database(outbox.record, self.row, await self._request)
