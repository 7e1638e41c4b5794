FOR_ANYONE_SIGNED_IN = {
    *("/inbox", "/inbox/count", "/api/v1/approvals"),
    *("/api/v1/guardrails", "/admin/agents/guardrail/", "/admin/agents/guardrail/add/"),
}
FOR_ADMINS = ()


def arguments(api, agent, session, paused):
    guardrail = api.make("/guardrails", name="Private", kind="secrets", stages=["input"])
    return {
        r"/approvals/": [api.all("/approvals")[0]["id"]],
        r"/guardrails?/": [guardrail["id"]],
    }
