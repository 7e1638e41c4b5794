from playhead.models.anthropic import Anthropic
from playhead.models.gemini import Gemini
from playhead.models.http import HttpModel
from playhead.models.ollama import Ollama
from playhead.models.openai import OpenAI

ADAPTERS: dict[str, type[HttpModel]] = {kind.provider: kind for kind in (OpenAI, Anthropic, Gemini, Ollama)}
"""By the name that generations and the workbench's providers store."""
