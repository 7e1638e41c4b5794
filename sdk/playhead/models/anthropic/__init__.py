from playhead.models.anthropic.adapter import Anthropic as Anthropic
