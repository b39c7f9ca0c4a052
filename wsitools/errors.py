"""The exceptions that a user can cause. Each message is one line: the cause, then the remedy."""


class WsitoolsError(Exception):
    """An input cannot be used. Commands exit with status 1."""

    def __str__(self) -> str:
        return " ".join(super().__str__().splitlines())  # A quoted name may hold line breaks.


class SetupError(WsitoolsError):
    """Something that every input needs is missing. Commands stop at once, with status 1."""


class UsageError(SetupError):
    """The request makes no sense for any input. Commands stop at once, with status 2."""
