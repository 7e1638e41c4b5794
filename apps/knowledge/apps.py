from django.apps import AppConfig


class KnowledgeConfig(AppConfig):
    name = "apps.knowledge"

    def ready(self) -> None:
        from apps.agents import extensions, switches
        from apps.knowledge import options
        from apps.sessions import hooks

        switches.register(options.KnowledgeOptions)
        extensions.strategists.append(options.strategies)
        hooks.decision_templates["knowledge"] = "knowledge/_decision.html"
