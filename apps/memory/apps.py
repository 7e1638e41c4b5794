from django.apps import AppConfig


class MemoryConfig(AppConfig):
    name = "apps.memory"

    def ready(self) -> None:
        from apps.agents import extensions, switches
        from apps.memory import building, services
        from apps.sessions import hooks, private

        switches.register(building.MemoryOptions)
        extensions.strategists.append(building.strategies)
        hooks.forked.append(services.copy_to_fork)
        private.finders.append(services.private_texts)
        private.tools.update(("remember_personal", "search_memory"))
