"""The libraries of the `tools` extra, which are imported only by the tools that use them."""

from importlib.util import find_spec

from playhead.errors import ConfigError

INSTALL = "pip install markdownify nh3 pathspec pyyaml"


def require(module: str, *, needed_by: str) -> None:
    """Fails when the tool is made, and not at its first call in the middle of a run."""
    if find_spec(module) is None:
        raise ConfigError(f"{needed_by} needs the module {module}. Install it with: {INSTALL}")
