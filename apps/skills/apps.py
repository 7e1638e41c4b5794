from django.apps import AppConfig


class SkillsConfig(AppConfig):
    name = "apps.skills"
    verbose_name = "Skills"

    def ready(self) -> None:
        from apps.agents import extensions
        from apps.skills import building
        from apps.skills.models import Skill

        extensions.attachable("skills", lambda user: Skill.objects.visible_to(user).only("name", "owner"))
        extensions.register(building.toolsets)
