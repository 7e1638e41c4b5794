from django.urls import URLPattern

app_name = "usage"
urlpatterns: list[URLPattern] = []
api: list[URLPattern] = []
