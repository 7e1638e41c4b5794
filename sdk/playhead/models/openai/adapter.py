import os
from collections.abc import Sequence
from typing import Unpack

from playhead import _json
from playhead.errors import ConfigError, ModelError, ProtocolError
from playhead.generation import Attempt, Generation
from playhead.models.connection import clean_url
from playhead.models.http import HttpModel, HttpOptions, ReplyReader
from playhead.models.openai import failures
from playhead.models.openai.decoding import ResponsesReader
from playhead.models.openai.encoding import encode_request
from playhead.prompt import Prompt
from playhead.request import Part, Repair

OPENAI_URL = "https://api.openai.com/v1"


class OpenAI(HttpModel):
    """A model behind the Responses API: OpenAI's own, or a compatible server such as Ollama or llama.cpp.

    Without `api_key`, `OPENAI_API_KEY` is used, but only for the address that it is meant for: `OPENAI_BASE_URL`
    if that is set, and otherwise OpenAI's.
    """

    provider = "openai"

    def __init__(
        self, name: str, *, base_url: str | None = None, api_key: str | None = None, **options: Unpack[HttpOptions]
    ) -> None:
        home = os.environ.get("OPENAI_BASE_URL", "").strip().rstrip("/").removesuffix("/responses") or OPENAI_URL
        base_url = clean_url(home if base_url is None else base_url).removesuffix("/responses")
        if api_key is None:
            api_key = os.environ.get("OPENAI_API_KEY", "") if base_url == home else ""
        if base_url == OPENAI_URL and not api_key.strip():
            raise ConfigError("OpenAI needs an API key. Pass api_key=, or set OPENAI_API_KEY.")
        super().__init__(name, base_url=base_url, api_key=api_key, **options)

    @property
    def endpoint(self) -> str:
        return f"{self.base_url}/responses"

    def encode(self, prompt: Prompt) -> tuple[Sequence[Part], Sequence[Repair]]:
        return encode_request(prompt, model=self.name, family=self.family)

    def reader(self, generation: Generation) -> ReplyReader:
        return ResponsesReader(self.endpoint, self.name, max_event_bytes=self.max_event_bytes)

    def refusal(self, attempt: Attempt, address: str) -> ModelError:
        return failures.from_response(attempt, address, self.name)

    def auth_headers(self, api_key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {api_key}"}

    async def list_models(self) -> list[str]:
        """The names of the models that the provider offers, sorted."""
        address = f"{self.base_url}/models"
        attempt = await self.get(address)
        try:
            listed = _json.from_wire(attempt.body)["data"] or []
            return sorted({model["id"] for model in listed if isinstance(model["id"], str)})
        except (ValueError, LookupError, TypeError):
            raise ProtocolError(
                f"{address} answered with {failures.describe(attempt)}, not a list of models. {failures.CHECK_ADDRESS}"
            ) from None
