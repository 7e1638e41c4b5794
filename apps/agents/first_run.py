"""The one form between a new install and its first conversation."""

import os
from typing import Any
from urllib.parse import urlsplit

from django import forms
from django.core.exceptions import ValidationError

from apps.accounts.models import User
from apps.agents import probing, validation
from apps.agents.models import Provider
from playhead.models import OpenAI


def environment_key(user: User) -> tuple[str, str]:
    """The server's own key and the address that it is meant for. It is the operator's, so only admins get it."""
    key = os.environ.get("OPENAI_API_KEY", "").strip() if user.is_admin else ""
    return key, _completed(os.environ.get("OPENAI_BASE_URL", "").strip() or OpenAI.default_url) if key else ""


class ConnectionForm(forms.Form):
    """Where the provider is. Valid when it can be described; `models` then asks it what it offers."""

    service = forms.ChoiceField(choices=[("openai", "OpenAI"), ("compatible", "A compatible endpoint")])
    base_url = forms.CharField(required=False, max_length=500)
    api_key = forms.CharField(required=False, max_length=4000)
    use_environment_key = forms.BooleanField(required=False)
    provider: Provider

    def __init__(self, user: User, data: Any = None) -> None:
        self.user = user
        self._environment_key, self.environment_address = environment_key(user)
        elsewhere = self.environment_address not in ("", OpenAI.default_url)
        initial = {
            "service": "compatible" if elsewhere else "openai",
            "base_url": self.environment_address if elsewhere else "",
            "use_environment_key": bool(self._environment_key),
        }
        super().__init__(data, initial=initial)

    def clean(self) -> None:
        if self.errors:
            return
        data = self.cleaned_data
        address = OpenAI.default_url if data["service"] == "openai" else _completed(data["base_url"])
        key = data["api_key"]
        if not key and data["use_environment_key"] and address == self.environment_address:
            key = self._environment_key
        self.provider = Provider(owner=self.user, base_url=address)
        validation.prepare_provider(self.provider, key)
        self.provider.name = "OpenAI" if address == OpenAI.default_url else urlsplit(address).netloc[:100]

    def models(self) -> list[str]:
        if not self.is_valid():
            return []
        try:
            return probing.list_models(self.provider)
        except ValidationError as error:
            self.add_error("api_key" if "api_key" in error.message_dict else "base_url", error.messages)
            return []


class FirstRunForm(ConnectionForm):
    """Valid only once the model has answered."""

    model = forms.CharField(max_length=200, error_messages={"required": "Pick a model, or type its name."})

    def clean(self) -> None:
        super().clean()
        if not self.errors:
            probing.check_model(self.provider, self.cleaned_data["model"])


def _completed(address: str) -> str:
    """People type "localhost:11434" for http://localhost:11434/v1."""
    if not address:
        raise ValidationError({"base_url": "Enter the server's address, such as http://127.0.0.1:11434/v1."})
    if "://" not in address:
        # A key must not cross the internet in the clear because a scheme was left out.
        host = address.partition("/")[0]
        address = f"{'http' if ':' in host or '.' not in host else 'https'}://{address}"
    address = address.rstrip("/")
    return address if "/" in address.partition("://")[2] else f"{address}/v1"
