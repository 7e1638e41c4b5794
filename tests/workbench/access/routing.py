FOR_ANYONE_SIGNED_IN = ()
FOR_ADMINS = ()


def arguments(api, agent, session, paused):
    return {}
