"""Two libraries import whatever is installed, for features that the workbench lacks. That costs up to 15 MB."""

import sys
from typing import Any

from workbench.settings.database import DATABASES

_modules: dict[str, Any] = sys.modules  # With None under its name, importing a module fails.
_modules.setdefault("httpx._main", None)  # Its command line, which loads rich and click.
if "sqlite" in DATABASES["default"]["ENGINE"]:
    _modules.setdefault("django.contrib.postgres", None)  # The REST framework's fields for it load psycopg.
