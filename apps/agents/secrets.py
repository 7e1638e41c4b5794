"""Secrets at rest, under a key that is not in the database."""

import base64

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings

from playhead.errors import ConfigError


def encrypt(secret: str) -> str:
    return _fernet().encrypt(secret.encode()).decode() if secret else ""


def decrypt(stored: str) -> str:
    try:
        return _fernet().decrypt(stored).decode() if stored else ""
    except InvalidToken:
        raise ConfigError("The provider's API key was encrypted under another secret key. Enter it again.") from None


def _fernet() -> Fernet:
    return Fernet(base64.urlsafe_b64encode(settings.ENCRYPTION_KEY))
