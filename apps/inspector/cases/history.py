"""What a case keeps of the conversation before its call."""

from collections.abc import Iterable
from typing import Any

from apps.sessions import files
from playhead import File
from playhead.prompt import ContextItem


def dump(context: Iterable[ContextItem]) -> list[dict[str, Any]]:
    return [
        {"entry": source.entry, "item": source.item, "family": source.family, "generation": source.generation}
        | {"files": [file.model_dump() for file in source.files], "withheld": sorted(source.withheld)}
        for source in context
    ]


def load(history: Iterable[dict[str, Any]]) -> list[ContextItem]:
    return [
        ContextItem(
            **{name: source[name] for name in ("entry", "item", "family", "generation")},
            files=tuple(File.model_validate(file, context=files.read) for file in source["files"]),
            withheld=frozenset((model, kind) for model, kind in source["withheld"]),
        )
        for source in history
    ]
