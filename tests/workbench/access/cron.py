FOR_ANYONE_SIGNED_IN = {
    *("/schedules", "/schedules/new", "/schedules/preview"),
    *("/api/v1/schedules", "/api/v1/schedules/preview"),
}
FOR_ADMINS = ()


def arguments(api, agent, session, paused):
    return {r"/schedules/": [api.make("/schedules", agent=agent["id"], input="Private", cron="@yearly")["id"]]}
