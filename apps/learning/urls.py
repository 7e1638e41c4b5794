from django.urls import URLPattern

app_name = "learning"
urlpatterns: list[URLPattern] = []
api: list[URLPattern] = []
