from django.urls import URLPattern, URLResolver

app_name = "workspaces"
urlpatterns: list[URLPattern] = []
api: list[URLPattern | URLResolver] = []
