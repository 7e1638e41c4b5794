from playhead.models.ollama.adapter import Ollama

__all__ = ["Ollama"]
