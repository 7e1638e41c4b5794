from django.apps import AppConfig


class RoutingConfig(AppConfig):
    name = "apps.routing"

    def ready(self) -> None:
        from apps.agents import extensions, switches
        from apps.routing import building, options, overriding, recorded, views
        from apps.sessions import hooks, models

        switches.register(options.RoutingOptions)
        switches.register(options.PersonaOptions)
        extensions.strategists.append(building.build)
        models.page_relations.append("override")
        hooks.composed.append(views.composed)
        hooks.forked.append(overriding.copy)
        hooks.windows.append(recorded.window)
        hooks.destinations.append(recorded.destination)
