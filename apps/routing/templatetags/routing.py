from django import template

from apps.routing.models import Override
from apps.sessions.models import Session

register = template.Library()


@register.filter
def override_of(session: Session | None) -> str:
    return str(Override.of(session)) if session else ""
