"""Stand-ins for signed and encrypted reasoning. Each says which protocol made it, and shows any alteration."""

import base64
import hashlib


def seal(summary: str) -> str:
    """The Responses API's: altered reasoning no longer matches it."""
    return "sealed-" + _digest(summary)


def sign(provider: str, text: str) -> str:
    """In base64, as Anthropic's and Gemini's are."""
    digest = _digest(text)[:32]
    return base64.b64encode(f"signed-{provider}-{digest}-{_digest(digest)[:8]}".encode()).decode()


def decoded(signature: str) -> bytes | None:
    """The bytes behind either alphabet of base64, padded or not."""
    try:
        return base64.b64decode(signature.rstrip("=") + "=" * (-len(signature.rstrip("=")) % 4), b"-_", validate=True)
    except ValueError:
        return None


def is_scripted(signature: str) -> bool:
    """Any other came in a `raw` reply or from a real provider, and cannot be checked."""
    return signature.startswith(("sealed-", base64.b64encode(b"signed").decode()))


def is_intact(signature: str, provider: str) -> bool:
    """For a protocol that takes a signature back without the text that it signs."""
    match (decoded(signature) or b"").decode(errors="replace").split("-"):
        case ["signed", maker, digest, check]:
            return maker == provider and check == _digest(digest)[:8]
    return False


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
