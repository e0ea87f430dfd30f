"""What can go wrong outside the daemon. All of it is temporary: we try again."""


class Failure(Exception):
    """There is no answer, and an action may or may not have taken effect.

    :param remedy: sentences for the operator, if the cause is known
    """

    def __init__(self, message: str, remedy: str = ""):
        super().__init__(message)
        self.remedy = remedy

    def again(self) -> "Failure":
        """A copy to raise in one more waiter, with a traceback of its own"""
        return type(self)(str(self), self.remedy)

    @property
    def explained(self) -> str:
        """The message and the remedy, without a full stop at the end"""
        return f"{str(self).rstrip('.')}. {self.remedy}".rstrip(". ")


class Timeout(Failure):
    """No answer came in time"""


class Refused(Failure):
    """The action did not take effect"""


class OverQuota(Refused):
    """The schedd takes no more jobs from us"""


class Denied(Refused):
    """Authentication or authorisation failed"""
