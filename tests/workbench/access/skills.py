FOR_ANYONE_SIGNED_IN = {
    *("/api/v1/skills", "/api/v1/skills/upload"),
    *(f"/admin/skills/skill/{page}" for page in ("", "add/", "upload/")),
}
FOR_ADMINS = ()


def arguments(api, agent, session, paused):
    return {r"/skills/(skill/)?{}": [api.make("/skills", name="Private", description="Private")["id"]]}
