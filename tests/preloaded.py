"""What tests/forks.py imports once, for all its processes. Nothing here may read settings or open a descriptor."""

import gc
import importlib
import os
import threading

from django.conf import settings

_MODULES = """
    aiohttp aiohttp.web httpx_aiohttp cronsim cryptography.fernet filelock jwt markdown_it nh3 platformdirs
    procrastinate psycopg psycopg_pool pygments.formatters.html pygments.lexers requests standardwebhooks yaml
    autobahn.twisted.websocket daphne.http_protocol daphne.ws_protocol twisted.internet.asyncioreactor
    twisted.internet.endpoints
    django.contrib.admin django.core.asgi django.core.management.commands.migrate django.contrib.postgres.fields
    django.db.backends.postgresql.base django.db.backends.sqlite3.base django.template.defaulttags django.test
    django.views.generic django_stubs_ext rest_framework.compat
    playhead playhead.archive playhead.debug playhead.guardrails playhead.models playhead.tasks playhead.testing
    playhead.tools.sandbox playhead.tools.skills playhead.tools.web playhead.tools.workspace playhead.tracing
"""

os.environ.pop("DJANGO_SETTINGS_MODULE", None)
gc.disable()
for name in _MODULES.split():
    importlib.import_module(name)
gc.freeze()
gc.enable()
assert not settings.configured
assert threading.active_count() == 1
