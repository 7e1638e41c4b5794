from django.apps import AppConfig


class ReflectionConfig(AppConfig):
    name = "apps.reflection"

    def ready(self) -> None:
        from apps.agents import extensions, switches
        from apps.reflection import building, services
        from apps.sessions import hooks

        switches.register(building.ReflectionOptions)
        extensions.strategists.append(building.strategies)
        hooks.deleting.append(services.drop_values)
