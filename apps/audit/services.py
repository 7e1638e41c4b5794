from datetime import datetime

from django.contrib.auth.base_user import AbstractBaseUser
from django.db import models

from apps.audit.models import Event


def record(
    action: str, *, actor: AbstractBaseUser | None, target: models.Model | None = None, **details: object
) -> None:
    """Call this in the transaction of the change. Details must hold no secret and no message text."""
    Event.objects.create(
        action=action,
        actor_id=str(actor.pk) if actor else "",
        actor=actor.get_username() if actor else "",
        target_type=(target._meta.model_name or "") if target else "",
        target_id=str(target.pk) if target else "",
        details=details,
    )


def forget_before(moment: datetime) -> int:
    """The one way in which events go, for retention. Returns how many did."""
    return Event._base_manager.filter(at__lt=moment).delete()[0]
