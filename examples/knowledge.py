"""Passages are found for a message, by keyword and by meaning, and those that score too low are dropped.

It runs offline on a scripted model and toy vectors. For real ones, pass `Embeddings("model-name")` from
`playhead.models.embeddings`.
"""

import asyncio

from playhead import Agent
from playhead.entries import Decided
from playhead.strategies.knowledge import Document, Documents, Knowledge
from playhead.testing import ScriptedServer, says

HANDBOOK = """# Handbook
## Leave
Everyone has 28 days of paid leave a year.

## Parking
The yard has room for six cars.
"""


def toy_vectors(texts: list[str]) -> list[list[float]]:
    topics = [("leave", "holiday"), ("parking", "cars")]
    return [[0.3, *(sum(word in text.lower() for word in words) for words in topics)] for text in texts]


with ScriptedServer(embed=toy_vectors) as server:
    server.script(says("You get 28 days (handbook.md, Leave)."))
    documents = Documents(Document.read("handbook.md", HANDBOOK))
    knowledge = Knowledge(documents, embeddings=server.embeddings(), add="directly", min_score=0.3)
    result = Agent(model=server.model(), strategies=[knowledge]).run_sync("How much holiday do I get?")

    for entry in asyncio.run(result.session.entries()):
        if isinstance(entry, Decided) and entry.data:
            print(entry.text)
            for row in entry.data["kept"]:
                print(f"kept {row['passage']}: {row['score']}")
            for row in entry.data["dropped"]:
                print(f"dropped {row['passage']}: {row['why']}")
    print(result.output)
