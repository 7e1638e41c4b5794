FOR_ANYONE_SIGNED_IN = {"/api/v1/tasks", "/api/v1/task-groups", "/api/v1/workflows"}
FOR_ADMINS = ()


def arguments(api, agent, session, paused):
    steps = [{"agent": agent["id"], "prompt": "Private"}]
    return {
        r"/tasks/": [api.make("/tasks", agent=agent["id"], input="Private")["id"]],
        r"/workflows?/": [api.make("/workflows", name="Private", steps=steps)["id"]],
    }
