from playhead.tools.base import Risk, Tool, ToolContext
from playhead.tools.function import FunctionTool, tool

__all__ = ["FunctionTool", "Risk", "Tool", "ToolContext", "tool"]
