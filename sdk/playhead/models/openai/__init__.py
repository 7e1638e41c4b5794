from playhead.models.openai.adapter import OpenAI as OpenAI
