from django.apps import AppConfig


class LearningConfig(AppConfig):
    name = "apps.learning"

    def ready(self) -> None:
        from apps.agents import extensions, switches
        from apps.inspector.cases import hooks as cases
        from apps.learning import crediting, variants
        from apps.sessions import hooks as sessions

        switches.register(variants.VariantOptions)
        extensions.strategists.append(variants.build)
        sessions.appended.append(crediting.index)
        cases.alternatives.append(variants.alternatives)
        cases.judged.append(crediting.credit_case)
