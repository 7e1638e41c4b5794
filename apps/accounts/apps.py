from django.apps import AppConfig
from django.contrib.auth import signals


class AccountsConfig(AppConfig):
    name = "apps.accounts"

    def ready(self) -> None:
        from apps.accounts import services

        signals.user_logged_in.connect(services.record_sign_in)
        signals.user_login_failed.connect(services.record_refusal)
