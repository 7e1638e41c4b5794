FOR_ANYONE_SIGNED_IN = {
    "/usage",
    "/usage/export.csv",
    *(f"/api/v1/usage{end}" for end in ("", "/export.csv", "/today")),
}
FOR_ADMINS = ("/api/v1/limits", "/admin/usage/")


def arguments(api, agent, session, paused):
    return {r"/limits?/": [api.make("/limits", tokens=10**12)["id"]]}
