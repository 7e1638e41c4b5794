"""A stored model call, with all that is needed to look into it or make it again."""

from functools import cached_property
from itertools import chain
from uuid import UUID

from django.http import HttpRequest
from django.shortcuts import get_object_or_404

import playhead
from apps.accounts.models import signed_in
from apps.agents.building import family_of
from apps.agents.models import Agent, Provider, Revision
from apps.sessions import branches, generations
from apps.sessions.models import Generation
from playhead.debug import prompt_of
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
        run = self.row.entry.run
        return run.revision if run else None

    @property
    def agent(self) -> Agent:
        return self.revision.agent if self.revision else self.row.entry.session.agent

    @cached_property
    def home(self) -> Provider | None:
        """The provider that the call went to, or another of the owner's at its address. It may be gone."""
        likely = [self.revision.provider if self.revision else None, self.agent.provider]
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
    def instructions(self) -> str:
        return "\n\n".join(part.text for part in self.generation.setup.instructions)
