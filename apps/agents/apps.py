from django.apps import AppConfig
from django.conf import settings


class AgentsConfig(AppConfig):
    name = "apps.agents"

    def ready(self) -> None:
        from apps.agents import builtin_tools, toolbox

        builtin_tools.register()
        for source in settings.TOOL_SOURCES:
            toolbox.load(source)
