"""The exceptions for things that go wrong outside the daemon, such as in HTCondor.

We treat all of them as temporary. None of them ends the daemon, and we try again later.
"""


class Failure(Exception):
    """A call gave no usable answer.

    If the call was an action, such as a submit, it may or may not have taken effect.
    Only the subclass ``Refused`` says for certain that it did not.

    :param remedy: sentences that tell the operator what to do; empty if we do not know
    """

    def __init__(self, message: str, remedy: str = ""):
        super().__init__(message)
        self.remedy = remedy

    def again(self) -> "Failure":
        """Return a copy to raise in another task that waited for the same call.

        Raising one exception object many times would make its traceback grow each time.
        """
        return type(self)(str(self), self.remedy)

    @property
    def explained(self) -> str:
        """The message and the remedy, without a full stop at the end."""
        return f"{str(self).rstrip('.')}. {self.remedy}".rstrip(". ")


class Timeout(Failure):
    """No answer came in time."""


class Refused(Failure):
    """The action certainly did not take effect."""


class OverQuota(Refused):
    """The schedd takes no more jobs from us, for example at ``MAX_JOBS_PER_OWNER``."""


class Denied(Refused):
    """Authentication or authorisation failed."""
