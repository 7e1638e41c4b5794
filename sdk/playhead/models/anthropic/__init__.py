from playhead.models.anthropic.adapter import Anthropic

__all__ = ["Anthropic"]
