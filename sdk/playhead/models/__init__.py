from playhead.model import Listener, Model
from playhead.models.connection import Timeouts
from playhead.models.openai import OpenAI
from playhead.models.retry import Retry

__all__ = ["Listener", "Model", "OpenAI", "Retry", "Timeouts"]
