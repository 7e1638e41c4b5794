FOR_ANYONE_SIGNED_IN = set()
FOR_ADMINS = ()


def arguments(api, agent, session, paused):
    return {}
