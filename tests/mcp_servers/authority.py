"""An OAuth authorization server on the `mcp` package, with a page on which a person allows or declines."""

import secrets
import time

from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.shared.auth import OAuthToken
from starlette.responses import HTMLResponse, RedirectResponse


class Authority:
    def __init__(self, origin):
        self.origin = origin
        self.clients, self.asked, self.codes, self.access, self.refresh = {}, {}, {}, {}, {}
        self.issued = []
        self.refreshes = 0

    async def consent(self, request):
        if request.method == "GET":
            buttons = '<button name="allow" value="1">Allow</button><button>Decline</button>'
            return HTMLResponse(f'<link rel="icon" href="data:,"><form method="post">{buttons}</form>')
        client, asked = self.asked.pop(request.query_params["id"])
        answer = {"error": "access_denied"}
        if (await request.form()).get("allow"):
            answer = {"code": (code := secrets.token_hex())}
            given = {**asked.model_dump(exclude={"state"}), "scopes": asked.scopes or []}
            self.codes[code] = AuthorizationCode(code=code, client_id=client, expires_at=time.time() + 600, **given)
        return RedirectResponse(construct_redirect_uri(str(asked.redirect_uri), state=asked.state, **answer), 303)

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        self.asked[key := secrets.token_hex()] = client.client_id, params
        return f"{self.origin}/consent?id={key}"

    async def load_authorization_code(self, client, authorization_code):
        return self.codes.get(authorization_code)

    async def exchange_authorization_code(self, client, authorization_code):
        return self._issue(self.codes.pop(authorization_code.code))

    async def load_refresh_token(self, client, refresh_token):
        return self.refresh.get(refresh_token)

    async def exchange_refresh_token(self, client, refresh_token, scopes):
        self.refreshes += 1
        return self._issue(self.refresh.pop(refresh_token.token))

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def _issue(self, grant):
        access, refresh = secrets.token_hex(), secrets.token_hex()
        rights = {"client_id": grant.client_id, "scopes": grant.scopes, "resource": grant.resource}
        self.access[access] = AccessToken(token=access, **rights)
        self.refresh[refresh] = RefreshToken(token=refresh, **rights)
        self.issued += [access, refresh]
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=3600)
