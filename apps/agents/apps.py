from django.apps import AppConfig
from django.conf import settings


class AgentsConfig(AppConfig):
    name = "apps.agents"

    def ready(self) -> None:
        from apps.accounts import publishing
        from apps.agents import builtin_tools, published, toolbox

        publishing.checks.append(published.lacking)
        publishing.changed.append(published.show_revision)
        builtin_tools.register()
        for source in settings.TOOL_SOURCES:
            toolbox.load(source)
