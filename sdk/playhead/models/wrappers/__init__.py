"""Models that wrap other models. Each takes any `Model`, so they stack in any order."""

from playhead.models.wrappers.breaker import CircuitBreaker
from playhead.models.wrappers.cache import Cached, ResponseCache
from playhead.models.wrappers.clock import Clock
from playhead.models.wrappers.fallback import Candidate, Fallback
from playhead.models.wrappers.rate_limit import RateLimit, RateLimited
from playhead.models.wrappers.text_tools import TextTools

__all__ = [
    "Cached",
    "Candidate",
    "CircuitBreaker",
    "Clock",
    "Fallback",
    "RateLimit",
    "RateLimited",
    "ResponseCache",
    "TextTools",
]
