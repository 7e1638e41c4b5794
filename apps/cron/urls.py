from django.urls import URLPattern, URLResolver

app_name = "cron"
urlpatterns: list[URLPattern] = []
api: list[URLPattern | URLResolver] = []
