"""The exceptions that a user can cause. Each message is one line: the cause, then the remedy."""


class WsitoolsError(Exception):
    """An input cannot be used. Commands exit with status 1."""


class UsageError(WsitoolsError):
    """The request makes no sense for any input. Commands stop at once, with status 2."""
