from playhead.model import Listener, Model
from playhead.models.anthropic import Anthropic
from playhead.models.connection import Timeouts
from playhead.models.gemini import Gemini
from playhead.models.ollama import Ollama
from playhead.models.openai import OpenAI
from playhead.models.retry import Retry

__all__ = ["Anthropic", "Gemini", "Listener", "Model", "Ollama", "OpenAI", "Retry", "Timeouts"]
