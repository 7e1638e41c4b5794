from django.apps import AppConfig
from django.contrib.auth.signals import user_logged_out


class SessionsConfig(AppConfig):
    name = "apps.sessions"
    label = "transcripts"  # Django's own sessions app has the obvious label.
    verbose_name = "Sessions"

    def ready(self) -> None:
        from apps.accounts import hooks as accounts
        from apps.sessions import auditing, hooks, live, managing

        hooks.appended.append(auditing.record)
        user_logged_out.connect(live.announce_sign_out)
        accounts.access_ended.append(managing.end_access)
