from django.urls import path

from apps.agents import views

app_name = "agents"
urlpatterns = [
    path("setup", views.setup, name="setup"),
    path("setup/models", views.list_models, name="models"),
    path("setup/demo", views.demo, name="demo"),
]
