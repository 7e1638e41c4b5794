FOR_ANYONE_SIGNED_IN = {
    *("/api/v1/mcp-servers", "/api/v1/mcp-servers/import"),
    *(f"/admin/mcp/server/{page}" for page in ("", "add/", "import/")),
}
FOR_ADMINS = ()


def arguments(api, agent, session, paused):
    server = api.make("/mcp-servers", name="Private", command="no-such-program")
    api.request("PUT", f"/sessions/{session['id']}/mcp-servers", {"servers": [server["id"]]})
    return {r"/mcp(-servers)?/": [server["id"], "issuer"]}
