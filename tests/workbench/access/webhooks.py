from django.test import Client

PUBLIC = {"/api/v1/hooks/{}"}
FOR_ANYONE_SIGNED_IN = {
    *("/webhooks", "/webhooks/new", "/webhook-endpoints/new"),
    *("/api/v1/webhooks", "/api/v1/webhook-endpoints"),
}
FOR_ADMINS = ()


def arguments(api, agent, session, paused):
    hook = api.make("/webhooks", agent=agent["id"], input="Private")
    Client().post(hook["url"])
    own_server = api.read(f"/providers/{agent['provider']}")["base_url"]
    endpoint = api.make("/webhook-endpoints", name="Private", url=own_server)
    return {
        r"/(web)?hooks/": [hook["id"]],
        r"/webhook-deliveries/": [api.all(f"/webhooks/{hook['id']}/deliveries")[0]["id"]],
        r"/webhook-endpoints/": [endpoint["id"]],
        r"/webhook-notices/": [api.make(f"/webhook-endpoints/{endpoint['id']}/test")["id"]],
    }
