"""Skills: instructions and files that an agent reads only when a task calls for them."""

from playhead.tools.skills.skill import Skill
from playhead.tools.skills.toolset import Skills

__all__ = ["Skill", "Skills"]
