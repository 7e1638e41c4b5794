from django.apps import AppConfig


class PlanningConfig(AppConfig):
    name = "apps.planning"

    def ready(self) -> None:
        from apps.agents import extensions, switches
        from apps.inspector import tabs
        from apps.planning import options, tab
        from apps.sessions import hooks, transcript

        switches.register(options.PlanningOptions)
        extensions.strategists.append(options.build)
        hooks.decision_templates["planning"] = "planning/_decision.html"
        transcript.minor_decisions.update(("planning", kind) for kind in ("started", "expanded"))
        tabs.added["plan"] = tabs.Tab("planning", "started", "planning/_tab.html", tab.context)
