from django.apps import AppConfig


class McpConfig(AppConfig):
    name = "apps.mcp"
    verbose_name = "MCP"

    def ready(self) -> None:
        from apps.agents import extensions
        from apps.mcp import attaching, building
        from apps.mcp.models import Server
        from apps.sessions import hooks

        extensions.register(building.toolsets)
        extensions.attachable("mcp_servers", Server.objects.visible_to)
        hooks.forked.append(attaching.copy)
