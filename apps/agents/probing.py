"""Asks a provider whether an address, a key and a model work, and says which of them does not."""

from asgiref.sync import async_to_sync
from django.core.exceptions import ValidationError

from apps.agents.building import build_model
from apps.agents.models import Provider
from apps.common.text import printable
from playhead import ModelSettings, PlayheadError, errors, items
from playhead.models import Listener, Retry, Timeouts
from playhead.prompt import ContextItem, Prompt, Setup

_FIELD_AT_FAULT: dict[type[PlayheadError], str] = {
    errors.AuthError: "api_key",
    errors.QuotaError: "api_key",
    errors.ModelNotFoundError: "model",
    errors.BadRequestError: "model",
}
_ONCE = Retry(attempts=1)


def list_models(provider: Provider) -> list[str]:
    model = build_model(provider, "unused", retry=_ONCE, timeouts=Timeouts(connect=5, first_byte=15, idle=15))
    try:
        return [printable(name) for name in async_to_sync(model.list_models)()]
    except PlayheadError as error:
        raise _blame(error) from None


def check_model(provider: Provider, name: str) -> None:
    """Only a real request shows that the server speaks the Responses API, and that this key may use this model."""
    # A local server may have to load the model first. Sixteen tokens is the least that OpenAI accepts.
    model = build_model(provider, name, retry=_ONCE, timeouts=Timeouts(connect=5, first_byte=120, idle=60))
    prompt = Prompt(Setup(settings=ModelSettings(max_output_tokens=16)), [ContextItem("", items.user_message("Hi"))])
    try:
        async_to_sync(model.generate)(prompt, Listener())
    except errors.RateLimitError:
        pass  # The address, the key and the model were all accepted.
    except PlayheadError as error:
        raise _blame(error) from None


def _blame(error: PlayheadError) -> ValidationError:
    return ValidationError({_FIELD_AT_FAULT.get(type(error), "base_url"): printable(str(error))})
