from playhead.models.ollama.adapter import Ollama as Ollama
