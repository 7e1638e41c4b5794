from django.urls import path

from apps.inspector import views

app_name = "inspector"
urlpatterns = [
    path("sessions/<uuid:pk>/inspector", views.panel, name="panel"),
    path("generations/<uuid:pk>/request", views.request_body, name="request"),
    path("generations/<uuid:pk>/response", views.response_body, name="response"),
]
