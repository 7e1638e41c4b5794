from django.urls import path

from apps.sessions import views

app_name = "sessions"
urlpatterns = [
    path("sessions", views.listing, name="list"),
    path("sessions/new", views.new, name="new"),
    path("sessions/<uuid:pk>", views.page, name="page"),
    path("sessions/<uuid:pk>/before/<uuid:tip>", views.earlier, name="earlier"),
    path("sessions/<uuid:pk>/send", views.send, name="send"),
    path("sessions/<uuid:pk>/rename", views.rename, name="rename"),
    path("sessions/<uuid:pk>/pin", views.pin, name="pin"),
    path("sessions/<uuid:pk>/delete", views.delete, name="delete"),
    path("runs/<uuid:pk>/stop", views.stop, name="stop"),
    path("runs/<uuid:pk>/retry", views.retry, name="retry"),
    path("runs/<uuid:pk>/calls/<uuid:call>", views.resume, name="resume"),
]
