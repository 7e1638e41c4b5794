from playhead.models.gemini.adapter import Gemini as Gemini
