"""A stored model call, with all that is needed to look into it or make it again."""

from functools import cached_property
from uuid import UUID

from django.http import HttpRequest
from django.shortcuts import get_object_or_404

import playhead
from apps.accounts.models import signed_in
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

    @property
    def provider(self) -> Provider:
        return (self.revision and self.revision.provider) or self.agent.provider

    @property
    def instructions(self) -> str:
        return "\n\n".join(part.text for part in self.generation.setup.instructions)
