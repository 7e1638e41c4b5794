"""Keeps credentials out of what is recorded."""

import re
from collections.abc import Mapping

MASK = "[redacted]"
_SECRET_NAME = re.compile(r"key|token|secret|auth|passw|cookie|credential|signature|^sig$", re.IGNORECASE)
# Local servers are given stand-in keys such as "x" or "ollama". Masking those would garble ordinary words.
_SHORTEST_SECRET = 8


def is_secret(name: str) -> bool:
    """Whether a header or query parameter of this name is likely to carry a credential."""
    return _SECRET_NAME.search(name) is not None


def masked(values: Mapping[str, str]) -> dict[str, str]:
    return {name: MASK if is_secret(name) else value for name, value in values.items()}


def secrets_in(values: Mapping[str, str]) -> list[str]:
    found = (value.removeprefix("Bearer ") for name, value in values.items() if is_secret(name))
    return [secret for secret in found if len(secret) >= _SHORTEST_SECRET]
