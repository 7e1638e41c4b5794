"""A stored model call, with all that is needed to look into it or make it again."""

from functools import cached_property
from itertools import chain
from uuid import UUID

from django.http import HttpRequest
from django.shortcuts import get_object_or_404

import playhead
from apps.accounts.models import User, signed_in
from apps.agents.building import build_wrapped, family_of
from apps.agents.extensions import Caller
from apps.agents.models import Agent, Provider, Revision
from apps.common.errors import Conflict
from apps.sessions import branches, generations
from apps.sessions.models import Generation
from playhead import entries
from playhead.debug import prompt_of
from playhead.errors import ConfigError
from playhead.models import Model
from playhead.models.wrappers.text_tools import used_text_tools
from playhead.prompt import Prompt


class Subject:
    def __init__(self, row: Generation) -> None:
        self.row = row

    @classmethod
    def find(cls, request: HttpRequest, pk: UUID | str) -> "Subject":
        return cls(get_object_or_404(Generation.objects.visible_to(signed_in(request)), pk=pk))

    @cached_property
    def generation(self) -> playhead.Generation:
        return generations.load(self.row)

    @cached_property
    def prompt(self) -> Prompt:
        return prompt_of(self.generation, branches.entries_to(self.row.pk))

    @cached_property
    def revision(self) -> Revision | None:
        """None if the call was imported, or has outlived its run or its agent."""
        run, called = self.row.entry.run, self.row.entry.fact
        if run and isinstance(called, entries.ModelCalled) and called.ref:
            return Revision.objects.filter(pk=called.ref).first()
        return run.revision if run else None

    @property
    def agent(self) -> Agent:
        return self.revision.agent if self.revision else self.row.entry.session.agent

    @cached_property
    def home(self) -> Provider | None:
        """The provider that the call went to, or another of the owner's at its address. It may be gone."""
        likely = [self._fallback(), self.revision.provider if self.revision else None, self.agent.provider]
        candidates = chain(filter(None, likely), Provider.objects.visible_to(self.agent.owner))
        return next((provider for provider in candidates if family_of(provider) == self.generation.family), None)

    @property
    def provider(self) -> Provider:
        """With `model`, where the call is made again unless someone says otherwise."""
        return self.home or self.agent.provider

    @property
    def model(self) -> str:
        return self.generation.model if self.home else self.agent.model

    @property
    def summarises(self) -> bool:
        return isinstance(called := self.row.entry.fact, entries.ModelCalled) and called.purpose is not None

    def require_turn(self, action: str) -> None:
        if self.summarises:
            raise Conflict(
                f"This model call wrote a summary or judged the work, and is not a turn, so it cannot {action}."
            )

    def model_on(self, provider: Provider | None, name: str, *, by: User) -> Model:
        """To make the call again with. A model that was asked for its tool calls in text is asked so again."""
        if provider is None:
            raise ConfigError("The provider has been deleted.")
        in_text = name == self.generation.model and used_text_tools(self.generation)
        return build_wrapped(provider, name, Caller(by, self.agent), text_tools=in_text)

    def _fallback(self) -> Provider | None:
        """The one that took the call, if any did. Its address would not tell it from another account's."""
        if not (self.revision and self.revision.fallbacks):
            return None
        before = next(fact for fact in reversed(branches.entries_to(self.row.pk)) if not _is_a_try(fact))
        if not isinstance(before, entries.FailedOver) or before.next_model != self.generation.model:
            return None
        chosen = self.revision.fallbacks[before.position - 1]["provider"]
        return Provider.objects.visible_to(self.agent.owner).filter(pk=chosen).first()

    @property
    def instructions(self) -> str:
        return "\n\n".join(part.text for part in self.generation.setup.instructions)


def _is_a_try(fact: entries.Entry) -> bool:
    """A model may send a second request after its first was refused. After a crash, the call starts from the top."""
    refused = isinstance(fact, entries.ReplyInterrupted) and fact.cause == "failed"
    return refused or isinstance(fact, entries.ModelCalled | entries.AttemptFailed)
