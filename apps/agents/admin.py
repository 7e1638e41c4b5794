from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.urls import reverse
from django.utils.html import format_html

from apps.accounts.models import signed_in
from apps.accounts.owned_admin import OwnedAdmin
from apps.agents import services
from apps.agents.admin_forms import AgentForm, ProviderForm
from apps.agents.models import Agent, Provider


@admin.register(Provider)
class ProviderAdmin(OwnedAdmin[Provider]):
    form = ProviderForm
    list_display = ["name", "base_url", "key_stored"]
    readonly_fields = ["key_stored"]

    def get_fields(self, request: HttpRequest, obj: Provider | None = None) -> Any:
        stored = ["key_stored", "remove_key"] if obj and obj.has_api_key else []
        return ["name", "kind", "base_url", "api_key", *stored]

    @admin.display(boolean=True)
    def key_stored(self, provider: Provider) -> bool:
        return provider.has_api_key

    def save_model(self, request: HttpRequest, obj: Provider, form: ProviderForm, change: bool) -> None:
        if not change:
            obj.owner = signed_in(request)
        services.save_provider(obj, api_key=form.new_key, by=signed_in(request))

    def delete_model(self, request: HttpRequest, obj: Provider) -> None:
        services.delete(obj, by=signed_in(request))


@admin.register(Agent)
class AgentAdmin(OwnedAdmin[Agent]):
    form = AgentForm
    list_display = ["name", "provider", "model", "history", "chat"]
    list_select_related = ["provider"]
    search_fields = ["name", "model"]
    readonly_fields = ["history"]
    fieldsets = [
        (None, {"fields": ["name", "provider", "model", "instructions", "tools", "max_turns", "context_window"]}),
        (
            "Model settings",
            {
                "description": "A setting that is left empty is not sent, so the provider's own default holds.",
                "fields": ["temperature", "max_output_tokens", "reasoning_effort", "reasoning_summary", "settings"],
            },
        ),
    ]

    def get_form(self, request: HttpRequest, obj: Agent | None = None, change: bool = False, **kwargs: Any) -> Any:
        form: Any = super().get_form(request, obj, change, **kwargs)
        form.user = signed_in(request)
        return form

    def get_fieldsets(self, request: HttpRequest, obj: Agent | None = None) -> Any:
        fieldsets = list(super().get_fieldsets(request, obj))
        return [(None, {"fields": ["history"]}), *fieldsets] if obj else fieldsets

    @admin.display(description="revision", ordering="revision")
    def history(self, agent: Agent) -> str:
        url = reverse("inspector:revisions", args=[agent.pk])
        return format_html('{} · <a href="{}">Compare or restore</a>', agent.revision, url)

    @admin.display(description="")
    def chat(self, agent: Agent) -> str:
        return format_html('<a href="{}">New session</a>', reverse("sessions:new", query={"agent": str(agent.pk)}))

    def save_model(self, request: HttpRequest, obj: Agent, form: AgentForm, change: bool) -> None:
        services.save_agent(obj, by=signed_in(request))

    def delete_model(self, request: HttpRequest, obj: Agent) -> None:
        services.delete(obj, by=signed_in(request))
