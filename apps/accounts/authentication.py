from typing import Any
from uuid import UUID

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework import exceptions
from rest_framework.authentication import BaseAuthentication
from rest_framework.request import Request

from apps.accounts import services
from apps.accounts.models import ApiToken, User
from apps.common.rest.reading import Batched


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, ApiToken] | None:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        if token := services.find_token(secret.strip()):
            return token.owner, token
        raise exceptions.AuthenticationFailed("The token is wrong or was revoked. `playhead token` prints a new one.")

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


@Batched
def token_holds(tokens: set[UUID]) -> dict[UUID, bool]:
    """For requests that stay open, and must end when their token is revoked or its owner disabled."""
    return dict(ApiToken.objects.filter(pk__in=tokens).values_list("pk", "owner__is_active"))


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BearerAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
