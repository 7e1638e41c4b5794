from django.urls import URLPattern, URLResolver

app_name = "mcp"
urlpatterns: list[URLPattern] = []
api: list[URLPattern | URLResolver] = []
