from django import template

from apps.accounts import team

register = template.Library()
register.simple_tag(team.is_team)
