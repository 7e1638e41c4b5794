from django.apps import AppConfig
from django.contrib.auth import signals


class AccountsConfig(AppConfig):
    name = "apps.accounts"

    def ready(self) -> None:
        from allauth.account.signals import password_changed, password_set

        from apps.accounts import services

        signals.user_logged_in.connect(services.record_sign_in)
        signals.user_login_failed.connect(services.record_refusal)
        password_set.connect(services.record_new_password)
        password_changed.connect(services.record_new_password)
