from django.apps import AppConfig


class SessionsConfig(AppConfig):
    name = "apps.sessions"
    label = "transcripts"  # Django's own sessions app has the obvious label.
    verbose_name = "Sessions"
