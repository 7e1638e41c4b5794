FOR_ANYONE_SIGNED_IN = {
    *("/tasks", "/tasks/new", "/admin/tasks/workflow/", "/admin/tasks/workflow/add/"),
    *("/api/v1/tasks", "/api/v1/task-groups", "/api/v1/workflows"),
}
FOR_ADMINS = ()


def arguments(api, agent, session, paused):
    steps = [{"agent": agent["id"], "prompt": "Private"}]
    return {
        r"/workflows?/": [api.make("/workflows", name="Private", steps=steps)["id"]],
        r"/tasks/": [api.make("/tasks", agent=agent["id"], input="Private")["id"]],
    }
