from django.apps import AppConfig


class ToolsearchConfig(AppConfig):
    name = "apps.toolsearch"

    def ready(self) -> None:
        from apps.agents import extensions, switches
        from apps.toolsearch import building

        switches.register(building.ToolSearchOptions)
        extensions.strategists.append(building.strategies)
