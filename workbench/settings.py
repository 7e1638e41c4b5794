"""Django settings. All that an operator can change is a `PLAYHEAD_*` variable, listed in docs/configuration.md."""

import hashlib
import hmac
import sys
import warnings

import django_stubs_ext
from django.core.exceptions import ImproperlyConfigured

from playhead import __version__
from workbench import ROOT, environment

django_stubs_ext.monkeypatch()  # Lets annotations such as ModelAdmin[Agent] be evaluated.

DATA_DIR = environment.data_dir()
_MASTER_KEY = environment.master_key(DATA_DIR).encode()
SECRET_KEY = hmac.new(_MASTER_KEY, b"django signing", "sha256").hexdigest()
ENCRYPTION_KEY = hmac.digest(_MASTER_KEY, b"secrets at rest", "sha256")

DEBUG = environment.flag("DEBUG")
TOOL_SOURCES = environment.names("TOOLS")
MAX_BODY_BYTES = environment.number("MAX_BODY_BYTES", 2 * 1024 * 1024)
MAX_IMPORT_BYTES = environment.number("MAX_IMPORT_BYTES", 128 * 1024 * 1024)
MAX_FILE_BYTES = environment.number("MAX_FILE_BYTES", 20 * 1024 * 1024)
MAX_FILES = environment.number("MAX_FILES", 10)
MAX_JSON_DEPTH = environment.number("MAX_JSON_DEPTH", 100)
MAX_EVENT_BYTES = environment.number("MAX_EVENT_BYTES", 16 * 1024 * 1024)
MAX_RESPONSE_BYTES = environment.number("MAX_RESPONSE_BYTES", 64 * 1024 * 1024)
MAX_TASK_DEPTH = environment.number("MAX_TASK_DEPTH", 3)
MAX_RUNNING_TASKS = environment.number("MAX_RUNNING_TASKS", 20)
MAX_WAKE_UPS = environment.number("MAX_WAKE_UPS", 10)
MAX_WAIT_SECONDS = environment.number("MAX_WAIT_SECONDS", 300)
REQUESTS_PER_MINUTE = environment.number("REQUESTS_PER_MINUTE", 6000)
IDEMPOTENCY_HOURS = environment.number("IDEMPOTENCY_HOURS", 24)
KEEP_ALIVE_SECONDS = environment.number("KEEP_ALIVE_SECONDS", 15)
DRAIN_SECONDS = environment.number("DRAIN_SECONDS", 5)
MODEL_ATTEMPTS = environment.number("MODEL_ATTEMPTS", 4)
MODEL_TIMEOUT = environment.number("MODEL_TIMEOUT", 300)

_HOST = environment.text("HOST", "127.0.0.1")
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *environment.names("ALLOWED_HOSTS")]
if _HOST not in ("0.0.0.0", "::"):
    ALLOWED_HOSTS.append(f"[{_HOST}]" if ":" in _HOST else _HOST)

INSTALLED_APPS = [
    "workbench",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "django_htmx",
    "rest_framework",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "apps.audit",
    "apps.accounts",
    "apps.workspaces",
    "apps.mcp",
    "apps.skills",
    "apps.agents",  # After those with built-in tools, since it loads the user's and checks their names.
    "apps.sessions",
    "apps.approvals",
    "apps.inspector",
    "apps.tasks",
    "apps.cron",
    "apps.webhooks",
]
MIGRATION_MODULES = {
    "audit": "migrations.audit",
    "accounts": "migrations.accounts",
    "agents": "migrations.agents",
    "transcripts": "migrations.sessions",
    **{app: f"migrations.{app}" for app in ("approvals", "inspector", "workspaces", "mcp", "skills")},
    **{app: f"migrations.{app}" for app in ("tasks", "cron", "webhooks")},
}
MIDDLEWARE = [
    "apps.common.middleware.guard",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "apps.accounts.middleware.SignInRequired",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "apps.common.middleware.ServiceErrors",
]
ROOT_URLCONF = "workbench.urls"
ASGI_APPLICATION = "workbench.asgi.application"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ROOT / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["apps.common.filters"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

if environment.text("DATABASE_URL"):
    raise ImproperlyConfigured("PLAYHEAD_DATABASE_URL is set, but this version keeps its data in SQLite only.")
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": DATA_DIR / "playhead.sqlite3",
        # A deferred transaction that goes on to write fails at once when another has written; this one waits.
        "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 20, "init_command": "PRAGMA journal_mode=WAL"},
    }
}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "home"
ACCOUNT_ADAPTER = "apps.accounts.adapter.AccountAdapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_LOGOUT_REDIRECT_URL = "account_login"
ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_USER_MODEL_USERNAME_FIELD = None

# Browsers share cookies between ports, so each install on a machine needs names of its own.
_INSTALL = hashlib.sha256(SECRET_KEY.encode()).hexdigest()[:8]
SESSION_COOKIE_NAME = f"playhead_session_{_INSTALL}"
SESSION_COOKIE_AGE = 90 * 24 * 3600
CSRF_COOKIE_NAME = f"playhead_csrf_{_INSTALL}"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"
DATA_UPLOAD_MAX_MEMORY_SIZE = MAX_BODY_BYTES
DATA_UPLOAD_MAX_NUMBER_FILES = MAX_FILES + 100  # Above ours, which has the better message.

USE_I18N = False
TIME_ZONE = "UTC"

STATIC_URL = "/static/"
STATICFILES_DIRS = [ROOT / "static"]
WHITENOISE_USE_FINDERS = True  # No collectstatic step.
WHITENOISE_AUTOREFRESH = "runserver" in sys.argv  # Otherwise a file that is edited is served at its old length.
WHITENOISE_MAX_AGE = 0  # Names carry no hash, so a browser must ask again or an upgrade would look broken.
# WhiteNoise reads files synchronously, which is fine for a few small ones.
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["apps.accounts.authentication.BearerAuthentication"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_THROTTLE_CLASSES": ["apps.common.rest.throttling.PerPerson"],
    "DEFAULT_PARSER_CLASSES": ["apps.common.rest.parsing.BoundedJSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "apps.common.rest.parsing.AlwaysJSON",
    "DEFAULT_PAGINATION_CLASS": "apps.common.rest.paging.Pages",
    "DEFAULT_SCHEMA_CLASS": "apps.common.rest.schema.Schema",
    "DEFAULT_METADATA_CLASS": None,
    "EXCEPTION_HANDLER": "apps.common.rest.errors.handle",
    "UNICODE_JSON": False,  # Escaped, so that lone surrogates in a model's text survive.
    "TEST_REQUEST_DEFAULT_FORMAT": "json",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Playhead",
    "DESCRIPTION": "The REST API of the Playhead workbench. `playhead token` prints a token to authorize with.",
    "VERSION": __version__,
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "COMPONENT_SPLIT_REQUEST": True,
    "ENUM_NAME_OVERRIDES": {
        "RunStatus": "apps.sessions.models.Status",
        "ApprovalStatus": "apps.approvals.models.ApprovalStatus",
        "Word": "apps.sessions.serializers.ACTIONS",
        "JobStatus": "apps.inspector.models.JobStatus",
        "GenerationStatus": "apps.sessions.models.GenerationStatus",
    },
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "{asctime} {levelname} {name}: {message}", "style": "{"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        "django.security.DisallowedHost": {"level": "CRITICAL"},
        # The `mcp` package logs what servers send, unmasked. Whatever matters becomes a status or a notice.
        **{name: {"level": "CRITICAL"} for name in ("mcp", "client")},
    },
}
