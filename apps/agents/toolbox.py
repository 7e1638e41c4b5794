"""The tools that agents can name. They are Python, registered when the process starts."""

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType

from django.core.exceptions import ImproperlyConfigured

from apps.accounts.models import User
from apps.agents import extensions
from apps.agents.demo import desk
from playhead import Tool

_tools: dict[str, Tool] = {}
_homes: dict[str, tuple[str, str]] = {}
_DEMO = {tool.name: tool for tool in desk.TOOLS}


def register(tool: Tool) -> None:
    if tool.name in extensions.builtins:
        raise ImproperlyConfigured(f"A built-in tool is called {tool.name!r}. Rename yours with @tool(name=...).")
    if _tools.setdefault(tool.name, tool) is not tool:
        raise ImproperlyConfigured(f"Two tools are called {tool.name!r}. Rename one with @tool(name=...).")


def available_to(user: User, *, demo: bool = False) -> dict[str, Tool]:
    """Loaded tools run in the server's process, so only admins' agents may have them.

    One may share its name with a tool of the demo. The scripted model then keeps its own, and all others get the real.
    """
    loaded = _tools if user.is_admin else {}
    return loaded | _DEMO if demo else _DEMO | loaded


def home_of(name: str) -> tuple[str, str] | None:
    """The module from which another program would import a loaded tool, and its variable there. Never a path."""
    return _homes.get(name)


def load(source: str) -> None:
    """Register the `@tool` functions of a Python file or an importable module."""
    try:
        module = _import(source)
    except Exception as error:
        raise ImproperlyConfigured(f"Cannot load tools from {source}: {_describe(error)}") from error
    found = {attribute: value for attribute, value in vars(module).items() if isinstance(value, Tool)}
    if not found:
        raise ImproperlyConfigured(f"{source} has no tools. Decorate its functions with @tool, from playhead.")
    importable = Path(source).expanduser().resolve().stem if source.endswith(".py") else source
    for attribute, tool in found.items():
        register(tool)
        _homes.setdefault(tool.name, (importable, attribute))


def _import(source: str) -> ModuleType:
    is_file = source.endswith(".py")
    path = Path(source).expanduser().resolve()
    # As for a script, its neighbours can be imported. They go last, so that they hide no installed package.
    sys.path.append(str(path.parent if is_file else Path.cwd()))
    if not is_file:
        return importlib.import_module(source)
    spec = importlib.util.spec_from_file_location(f"playhead_tools_{path.stem}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _describe(error: Exception) -> str:
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}: {error.msg}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    where = f"{frames[-1].filename}, line {frames[-1].lineno}: " if frames else ""
    return f"{where}{type(error).__name__}: {error}"
