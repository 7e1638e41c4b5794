from playhead.models.gemini.adapter import Gemini

__all__ = ["Gemini"]
