from playhead.models.openai.adapter import OpenAI

__all__ = ["OpenAI"]
