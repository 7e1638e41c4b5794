LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "{asctime} {levelname} {name}: {message}", "style": "{"}},
    "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "plain", "filters": ["outages"]}},
    "filters": {"outages": {"()": "apps.common.outages.WithoutTraceback"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        "psycopg": {"level": "ERROR"},  # Its pool reports each try to reconnect.
        "django.security.DisallowedHost": {"level": "CRITICAL"},
        # The `mcp` package logs what servers send, unmasked. Whatever matters becomes a status or a notice.
        **{name: {"level": "CRITICAL"} for name in ("mcp", "client")},
    },
}
