"""The Playhead workbench: settings, URLs, the `playhead` command and the runtime."""

import sys
from pathlib import Path

# A wheel keeps `apps`, `migrations`, `templates` and `static` here, so that no generic name lands in site-packages.
_BUNDLED = Path(__file__).resolve().parent / "_bundled"
ROOT = _BUNDLED if _BUNDLED.is_dir() else _BUNDLED.parent.parent

if str(ROOT) not in sys.path:
    sys.path.insert(0, str(ROOT))
