"""The failures that callers tell apart. Each message says what is wrong, where, and what to do."""


class AirlockError(Exception):
    """The operation failed."""


class UsageError(AirlockError):
    """A command, contract, file or setting is wrong. Trying again will not help."""


class UnknownTenant(UsageError):
    """No contracts have been applied under that name."""


class NotFound(AirlockError):
    """No such decision is known."""


class Conflict(AirlockError):
    """The request is well made, but what is stored does not allow it."""


class Unavailable(AirlockError):
    """Something that Airlock depends on does not answer. The same work may succeed later."""


class Overloaded(Unavailable):
    """A tenant is over its limit on waiting work, or on events a second."""

    def __init__(self, message: str, seconds: int = 5) -> None:
        super().__init__(message)
        self.seconds = seconds


class UnrunnableRevision(Unavailable):
    """This release cannot compile a tenant's revision. That stops the one tenant, so a stage holds only its flows."""


class StaleStore(Unavailable):
    """The store has been restored, and lacks decisions that were published."""


class InternalError(AirlockError):
    """The store or the log refused something that Airlock asked of it. Waiting will not help."""


class UnreadableMessage(AirlockError):
    """Bytes on one of Airlock's own topics are not what that topic holds."""


class NoEffect(Exception):
    """Raise this from a `python` action that has failed and has certainly changed nothing."""


def first_line(error: BaseException) -> str:
    """A library's error, short enough for a record. Later lines tend to quote statements and their values."""
    lines = str(error).strip().splitlines()
    return lines[0][:300].encode(errors="replace").decode() if lines else type(error).__name__


def without_data(error: BaseException) -> str:
    """An error's text for a service's log.

    A library's error may quote an event or a secret, so only its type is given.
    """
    return str(error) if isinstance(error, AirlockError) else type(error).__name__
