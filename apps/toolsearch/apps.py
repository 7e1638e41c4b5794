from django.apps import AppConfig


class ToolsearchConfig(AppConfig):
    name = "apps.toolsearch"
