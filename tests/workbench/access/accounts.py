FOR_ANYONE_SIGNED_IN = set()
FOR_ADMINS = ()
PUBLIC = set()


def arguments(api, agent, session, paused):
    return {}
