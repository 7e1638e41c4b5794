import hashlib
import secrets
from datetime import timedelta
from typing import Any

from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.urls import reverse
from django.utils import timezone

from apps.accounts.models import ApiToken, SignInLink, User
from apps.audit import services as audit

OWNER_EMAIL = "owner@localhost"
LINK_LIFETIME = timedelta(hours=24)


@transaction.atomic
def owner() -> User:
    """The first active admin. A new install has none, and gets one without a password."""
    if user := User.objects.filter(is_admin=True, is_active=True).order_by("created_at").first():
        return user
    user, _ = User.objects.update_or_create(
        email=OWNER_EMAIL,
        defaults={"is_admin": True, "is_active": True},
        create_defaults={"is_admin": True, "password": make_password(None)},
    )
    audit.record("owner.created", actor=None, target=user)
    return user


@transaction.atomic
def create_sign_in_path(user: User) -> str:
    SignInLink.objects.filter(created_at__lt=timezone.now() - LINK_LIFETIME).delete()
    secret = secrets.token_urlsafe(32)
    SignInLink.objects.create(owner=user, digest=_digest(secret))
    audit.record("sign_in_link.created", actor=None, target=user)
    return reverse("sign_in_link", args=[secret])


@transaction.atomic
def use_sign_in_link(secret: str) -> User | None:
    fresh = SignInLink.objects.filter(created_at__gte=timezone.now() - LINK_LIFETIME, owner__is_active=True)
    link = fresh.filter(digest=_digest(secret)).select_related("owner").first()
    # Of two requests that race, only one deletes the row.
    if link and SignInLink.objects.filter(pk=link.pk).delete()[0]:
        return link.owner
    return None


@transaction.atomic
def create_token(user: User, *, name: str) -> str:
    """The token itself is returned once, and only its hash is kept."""
    secret = f"ph_{secrets.token_urlsafe(32)}"
    token = ApiToken.objects.create(owner=user, name=name, digest=_digest(secret), prefix=secret[:9])
    audit.record("token.created", actor=user, target=token, name=name)
    return secret


@transaction.atomic
def revoke_token(token: ApiToken, *, by: User) -> None:
    audit.record("token.revoked", actor=by, target=token, name=token.name)
    token.delete()


def find_token(secret: str) -> ApiToken | None:
    return ApiToken.objects.filter(digest=_digest(secret), owner__is_active=True).select_related("owner").first()


def record_sign_in(user: User, **signal: Any) -> None:
    audit.record("user.signed_in", actor=user, target=user)


def record_new_password(user: User, **signal: Any) -> None:
    audit.record("user.password_changed", actor=user, target=user)


def record_refusal(**signal: Any) -> None:
    audit.record("user.sign_in_refused", actor=None)  # Not what was typed: it may be a password in the wrong box.


def _digest(secret: str) -> str:
    # These secrets are long and random, so a fast hash is enough.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
