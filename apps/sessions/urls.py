from django.urls import path

from apps.sessions import branch_views, share_views, views

app_name = "sessions"
urlpatterns = [
    path("sessions", views.session_list, name="list"),
    path("sessions/new", views.new, name="new"),
    path("sessions/<uuid:pk>", views.page, name="page"),
    path("sessions/<uuid:pk>/before/<uuid:tip>", views.earlier, name="earlier"),
    path("sessions/<uuid:pk>/send", views.send, name="send"),
    path("sessions/<uuid:pk>/rename", views.rename, name="rename"),
    path("sessions/<uuid:pk>/pin", views.pin, name="pin"),
    path("sessions/<uuid:pk>/share", share_views.share, name="share"),
    path("sessions/<uuid:pk>/delete", views.delete, name="delete"),
    path("sessions/<uuid:pk>/continue", views.proceed, name="continue"),
    path("sessions/<uuid:pk>/compact", views.compact, name="compact"),
    path("sessions/<uuid:pk>/entries/<uuid:entry>/pin", views.pin_message, name="pin_message"),
    path("sessions/<uuid:pk>/entries/<uuid:entry>/regenerate", branch_views.regenerate, name="regenerate"),
    path("sessions/<uuid:pk>/entries/<uuid:entry>/edit", branch_views.edit, name="edit"),
    path("sessions/<uuid:pk>/entries/<uuid:entry>/switch", branch_views.switch, name="switch"),
    path("sessions/<uuid:pk>/entries/<uuid:entry>/fork", branch_views.fork, name="fork"),
    path("entries/<uuid:pk>/files/<slug:digest>", views.file, name="file"),
    path("entries/<uuid:pk>/output", views.output, name="output"),
    path("sessions/<uuid:pk>/trusts/<uuid:trust>/revoke", views.revoke, name="revoke"),
    path("runs/<uuid:pk>/pause", views.pause, name="pause"),
    path("runs/<uuid:pk>/resume", views.unpause, name="unpause"),
    path("runs/<uuid:pk>/stop", views.stop, name="stop"),
    path("runs/<uuid:pk>/calls/<uuid:call>", views.resume, name="resume"),
]
