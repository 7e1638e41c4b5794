from django.apps import AppConfig
from django.conf import settings


class AgentsConfig(AppConfig):
    name = "apps.agents"

    def ready(self) -> None:
        from apps.agents import toolbox
        from apps.agents.demo import desk

        for tool in desk.TOOLS:
            toolbox.register(tool, for_everyone=True)
        for source in settings.TOOL_SOURCES:
            toolbox.load(source)
