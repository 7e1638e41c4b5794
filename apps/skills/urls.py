from django.urls import URLPattern, URLResolver

app_name = "skills"
urlpatterns: list[URLPattern] = []
api: list[URLPattern | URLResolver] = []
