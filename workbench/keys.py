"""Every stored secret that the secret key encrypts, across the apps."""

from django.db import models, transaction

from apps.agents import secrets
from apps.agents.models import Provider
from apps.audit import services as audit
from apps.mcp.models import Server
from apps.tasks.models import Task
from apps.webhooks.models import Endpoint, Webhook
from apps.workspaces.models import Setup
from playhead.errors import ConfigError

_ENCRYPTED: dict[type[models.Model], str] = {
    Provider: "encrypted_key",
    Server: "encrypted",
    Setup: "encrypted_token",
    Task: "encrypted_credentials",
    Webhook: "encrypted_secrets",
    Endpoint: "encrypted_secrets",
}


def unreadable() -> list[models.Model]:
    return [
        row
        for model, field in _ENCRYPTED.items()
        for row in model._default_manager.exclude(**{field: ""})
        if not _opens(getattr(row, field))
    ]


@transaction.atomic
def forget_unreadable() -> list[models.Model]:
    rows = unreadable()
    for row in rows:
        type(row)._default_manager.filter(pk=row.pk).update(**{_ENCRYPTED[type(row)]: ""})
        audit.record(f"{row._meta.model_name}.key_forgotten", actor=None, target=row, name=str(row))
    return rows


def _opens(encrypted: str) -> bool:
    try:
        secrets.decrypt(encrypted)
    except ConfigError:
        return False
    return True
