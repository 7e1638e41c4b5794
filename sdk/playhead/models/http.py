"""What every provider's adapter shares: sending a request, retrying it, and recording what happened."""

import asyncio
import ssl
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, Self, TypedDict, Unpack

import httpx

from playhead._version import __version__
from playhead.entries import Failure
from playhead.errors import ConfigError, ModelError
from playhead.generation import Attempt, Generation
from playhead.model import Listener, Model
from playhead.models.connection import Connection, Timeouts, clean_key, clean_url
from playhead.models.exchange import MAX_RESPONSE_BYTES, Reader, exchange
from playhead.models.retry import Retry, advised_delay
from playhead.models.sse import MAX_EVENT_BYTES
from playhead.prompt import Prompt
from playhead.redaction import MASK, masked, secrets_in
from playhead.request import Part, Repair, Request
from playhead.settings import ModelSettings


class HttpOptions(TypedDict, total=False):
    retry: Retry
    timeouts: Timeouts
    proxy: str
    """By default the environment's, except for loopback addresses."""
    verify: ssl.SSLContext
    transport: httpx.AsyncBaseTransport
    max_event_bytes: int
    max_response_bytes: int


def _check_options(model: str, options: Mapping[str, object]) -> None:
    for name, value in options.items():
        if (kind := HttpOptions.__annotations__.get(name)) is None:
            raise ConfigError(f"{model} has no option {name!r}. Model parameters go in the agent's settings.")
        if value is not None and not isinstance(value, kind):
            raise ConfigError(f"The option {name!r} of {model} takes {kind.__name__}, not {type(value).__name__}.")


class ReplyReader(Reader):
    @abstractmethod
    def finish(self, generation: Generation, attempt: Attempt) -> None:
        """The body has ended. Put the reply in the generation, or raise a `ModelError`."""


class HttpModel(Model):
    provider: ClassVar[str]

    def __init__(self, name: str, *, base_url: str, api_key: str, **options: Unpack[HttpOptions]) -> None:
        if not isinstance(name, str) or not name.strip():
            raise ConfigError("Name the model to use. There is no default.")
        _check_options(type(self).__name__, options)
        self.name = name.strip()
        self.base_url = clean_url(base_url)
        self.family = f"{self.provider}@{httpx.URL(self.base_url).netloc.decode()}"
        self.retry = options.get("retry") or Retry()
        self.timeouts = options.get("timeouts") or Timeouts()
        self.max_event_bytes = options.get("max_event_bytes") or MAX_EVENT_BYTES
        self.max_response_bytes = options.get("max_response_bytes") or MAX_RESPONSE_BYTES
        self._api_key = clean_key(api_key)
        self._connection = Connection(
            self.base_url, proxy=options.get("proxy"), verify=options.get("verify"), transport=options.get("transport")
        )

    @property
    @abstractmethod
    def endpoint(self) -> str:
        """The URL that requests go to."""

    @abstractmethod
    def encode(self, prompt: Prompt) -> tuple[Sequence[Part], Sequence[Repair]]:
        """Raises a `ConfigError` that names any setting which this provider cannot honour."""

    @abstractmethod
    def reader(self, generation: Generation) -> ReplyReader: ...

    @abstractmethod
    def refusal(self, attempt: Attempt, address: str) -> ModelError:
        """The error for an HTTP status other than success."""

    @abstractmethod
    def auth_headers(self, api_key: str) -> dict[str, str]: ...

    async def generate(self, prompt: Prompt, listener: Listener) -> Generation:
        return await self._send(prompt, *self.encode(prompt), listener)

    async def resend(self, generation: Generation, prompt: Prompt, listener: Listener) -> Generation:
        if (generation.family, generation.model) != (self.family, self.name):
            return await self.generate(prompt, listener)
        return await self._send(prompt, generation.request.parts, generation.request.repairs, listener)

    async def _send(
        self, prompt: Prompt, parts: Sequence[Part], repairs: Sequence[Repair], listener: Listener
    ) -> Generation:
        settings = prompt.setup.settings
        url = str(httpx.URL(self.endpoint, params=masked(settings.extra_query))) if settings.extra_query else None
        request = Request(url or self.endpoint, masked(self._headers(settings)), tuple(parts), tuple(repairs))
        setup = replace(prompt.setup, settings=settings.redacted())
        generation = Generation(self.provider, self.family, self.name, setup, request)
        await listener.started(generation)
        async with self._connection as client:
            while True:
                try:
                    await self._attempt(client, generation, settings, listener)
                except ModelError as error:
                    if (delay := self.retry.delay(error, len(generation.attempts))) is None:
                        generation.status = "failed"
                        raise
                    await listener.retrying(error, delay)
                    await asyncio.sleep(delay)
                else:
                    generation.status = "completed"
                    return generation

    async def get(self, url: str) -> Attempt:
        """Fetch something other than a reply from the provider, such as its list of models."""
        attempt, headers = Attempt(), {**self._headers(ModelSettings()), "accept": "application/json"}
        async with self._connection as client:
            request = httpx.Request("GET", url, headers=headers)
            await exchange(client, request, attempt, timeouts=self.timeouts, max_bytes=self.max_response_bytes)
        if not httpx.codes.is_success(attempt.status or 0):
            raise _scrubbed(self.refusal(attempt, url), attempt, headers)
        return attempt

    async def _attempt(
        self, client: httpx.AsyncClient, generation: Generation, settings: ModelSettings, listener: Listener
    ) -> None:
        attempt, reader = Attempt(), self.reader(generation)
        generation.attempts.append(attempt)
        headers = self._headers(settings)
        request = httpx.Request(
            "POST", self.endpoint, params=settings.extra_query or None, headers=headers, content=generation.request.body
        )
        try:
            await exchange(
                client,
                request,
                attempt,
                timeouts=self.timeouts,
                max_bytes=self.max_response_bytes,
                reader=reader,
                emit=listener.delta,
            )
            if not httpx.codes.is_success(attempt.status or 0):
                raise self.refusal(attempt, self.endpoint)
            reader.finish(generation, attempt)
        except ModelError as error:
            if error.retry_after is None:
                error.retry_after = advised_delay(attempt.headers)
            if attempt.headers.get("x-should-retry") == "false":
                error.retryable = False
            attempt.error = Failure.of(_scrubbed(error, attempt, {**settings.extra_query, **headers}))
            raise

    def _headers(self, settings: ModelSettings) -> dict[str, str]:
        return {
            "content-type": "application/json",
            "accept": "text/event-stream",
            "accept-encoding": "identity",
            "user-agent": f"playhead/{__version__}",
            **(self.auth_headers(self._api_key) if self._api_key else {}),
            **{name.lower(): value.strip() for name, value in settings.extra_headers.items()},
        }

    async def __aenter__(self) -> Self:
        await self._connection.__aenter__()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._connection.__aexit__()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r}, base_url={self.base_url!r})"


def _scrubbed(error: ModelError, attempt: Attempt, sent: Mapping[str, str]) -> ModelError:
    """Servers quote a key that they refuse. Take it out of the message and the capture."""
    for secret in secrets_in(sent):
        error.args = (str(error).replace(secret, MASK),)
        attempt.body = attempt.body.replace(secret.encode(errors="replace"), MASK.encode())
        attempt.headers = {name: value.replace(secret, MASK) for name, value in attempt.headers.items()}
    return error
