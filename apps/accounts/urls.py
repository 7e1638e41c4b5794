from allauth.account import views as allauth
from django.urls import URLPattern, path

from apps.accounts import views

# Only the parts of allauth that work without a mail server.
urlpatterns = [
    path("link/<str:secret>", views.sign_in_link, name="sign_in_link"),
    path("login", allauth.login, name="account_login"),
    path("logout", allauth.logout, name="account_logout"),
    path("inactive", allauth.account_inactive, name="account_inactive"),
    path("password", allauth.password_change, name="account_change_password"),
    path("password/set", allauth.password_set, name="account_set_password"),
]
api: list[URLPattern] = []
