from playhead.models.openai.adapter import OPENAI_URL, OpenAI

__all__ = ["OPENAI_URL", "OpenAI"]
