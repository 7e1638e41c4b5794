"""What services raise. Bad input is Django's own `ValidationError`."""


class Conflict(Exception):
    """The request is fine, but not in the state that things are in now."""
