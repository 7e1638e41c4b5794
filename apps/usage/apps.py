from django.apps import AppConfig


class UsageConfig(AppConfig):
    name = "apps.usage"

    def ready(self) -> None:
        from apps.agents import extensions
        from apps.usage.meter import Metered

        extensions.meters.append(Metered)
