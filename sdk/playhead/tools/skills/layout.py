"""What the names in a skill's folder mean, on disk and in an archive alike."""

from collections.abc import Iterable

MAX_FILES = 500
_DOCUMENTS = ("skill.md", "skill.md.txt", "skill.md.md")  # Windows hides extensions, so people type one too many.
_LITTER = {".git", ".venv", "node_modules", "__pycache__", "__macosx", ".ds_store", "thumbs.db", "desktop.ini"}


def document_among(names: Iterable[str]) -> str | None:
    """The name under which a folder has its SKILL.md."""
    return min((name for name in names if name.lower() in _DOCUMENTS), default=None)


def is_litter(name: str) -> bool:
    """Left by a system or a tool, and meant by nobody."""
    return name.lower() in _LITTER or name.startswith("._")


def is_hidden(path: str) -> bool:
    """Within a skill these are not offered to a model, since they are where keys are kept."""
    return any(name.startswith(".") for name in path.split("/"))
