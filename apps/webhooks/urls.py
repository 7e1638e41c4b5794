from django.urls import URLPattern, URLResolver

app_name = "webhooks"
urlpatterns: list[URLPattern] = []
api: list[URLPattern | URLResolver] = []
