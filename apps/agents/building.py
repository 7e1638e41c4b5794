"""From rows to the SDK's objects. Each step raises a `ConfigError` that says what to change."""

from typing import Unpack

from django.conf import settings

import playhead
from apps.accounts.models import User
from apps.agents import placeholders, secrets, toolbox
from apps.agents.demo.model import ScriptedTransport
from apps.agents.models import Kind, Provider, Revision
from playhead.errors import ConfigError
from playhead.models import OpenAI, Retry, Timeouts
from playhead.models.adapters import ADAPTERS
from playhead.models.http import HttpModel, HttpOptions

_DEMO_URL = "http://scripted.invalid/v1"  # A name that can never resolve: the transport answers in this process.


def build_model(provider: Provider, name: str, **overrides: Unpack[HttpOptions]) -> HttpModel:
    if provider.kind == Kind.DEMO:
        return OpenAI(name, base_url=_DEMO_URL, api_key="", transport=ScriptedTransport())
    key = secrets.decrypt(provider.encrypted_key)
    adapter = ADAPTERS[provider.kind]
    if not key and adapter.needs_key and provider.base_url in ("", adapter.default_url):
        raise ConfigError(f"{adapter.vendor} needs an API key, and the provider {provider.name!r} has none.")
    options: HttpOptions = {
        "retry": Retry(attempts=settings.MODEL_ATTEMPTS),
        "timeouts": Timeouts(first_byte=settings.MODEL_TIMEOUT, idle=settings.MODEL_TIMEOUT),
        "max_event_bytes": settings.MAX_EVENT_BYTES,
        "max_response_bytes": settings.MAX_RESPONSE_BYTES,
        **overrides,
    }
    return adapter(name, base_url=provider.base_url or adapter.default_url, api_key=key, **options)


def family_of(provider: Provider) -> str:
    if provider.kind == Kind.DEMO:
        return OpenAI.family_at(_DEMO_URL)
    return ADAPTERS[provider.kind].family_at(provider.base_url)


def build_tools(names: list[str], owner: User, provider: Provider) -> list[playhead.Tool]:
    available = toolbox.available_to(owner, demo=provider.kind == Kind.DEMO)
    if missing := [name for name in names if name not in available]:
        raise ConfigError(
            f"There is no tool called {missing[0]!r}. The tools are: {', '.join(available)}. "
            "An admin adds more by starting Playhead with --tools."
        )
    return [available[name] for name in names]


def build_agent(revision: Revision | None) -> playhead.Agent:
    """The configuration is the revision's. The provider's key and the owner's access are read as they are now."""
    if revision is None or revision.provider is None:
        raise ConfigError("The agent or the provider that this run started with has been deleted.")
    return playhead.Agent(
        name=revision.name,
        model=build_model(revision.provider, revision.model),
        instructions=lambda: placeholders.fill(revision.instructions),
        tools=build_tools(revision.tools, revision.agent.owner, revision.provider),
        max_turns=revision.max_turns,
        settings=playhead.ModelSettings(**revision.settings),
    )
