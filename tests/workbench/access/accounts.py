from apps.accounts.models import User

FOR_ANYONE_SIGNED_IN = {
    *("/accounts/me", "/accounts/me/address", "/accounts/me/sign-out", "/accounts/tokens"),
    *("/api/v1/me", "/api/v1/me/sign-out", "/api/v1/tokens"),
}
FOR_ADMINS = (
    "/accounts/people",
    "/api/v1/people",
    "/api/v1/invitations",
    "/api/v1/allowlist",
    "/api/v1/managed-sessions",
)
PUBLIC = {
    *("/accounts/invitation/{}", "/accounts/reset/{}", "/accounts/with/{}"),
    *(f"/accounts/with/{provider}/callback" for provider in ("{}", "google", "github")),
}


def arguments(api, agent, session, paused):
    return {
        r"/invitations/": [api.make("/invitations", email="invited@example.com")["id"]],
        r"/allowlist/": [api.make("/allowlist", value="example.org")["id"]],
        r"/managed-sessions/": [session["id"]],
        r"/people/": [User.objects.create_user("managed@example.com").pk],
        r"/tokens/": [api.all("/tokens")[-1]["id"]],
    }
