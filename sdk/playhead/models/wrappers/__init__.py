"""Models that wrap other models. Each takes any `Model`, so they stack in any order."""

from playhead.models.wrappers.breaker import CircuitBreaker as CircuitBreaker
from playhead.models.wrappers.cache import Cached as Cached
from playhead.models.wrappers.cache import ResponseCache as ResponseCache
from playhead.models.wrappers.clock import Clock as Clock
from playhead.models.wrappers.fallback import Candidate as Candidate
from playhead.models.wrappers.fallback import Fallback as Fallback
from playhead.models.wrappers.rate_limit import RateLimit as RateLimit
from playhead.models.wrappers.rate_limit import RateLimited as RateLimited
from playhead.models.wrappers.text_tools import TextTools as TextTools
