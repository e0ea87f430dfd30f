"""What can go wrong outside the daemon. All of it is temporary: we try again."""


class Failure(Exception):
    """There is no answer, and an action may or may not have taken effect"""

    def again(self) -> "Failure":
        """A copy to raise in one more waiter, with a traceback of its own"""
        return type(self)(*self.args)


class Timeout(Failure):
    """No answer came in time"""


class Refused(Failure):
    """The action did not take effect"""


class OverQuota(Refused):
    """The schedd takes no more jobs from us"""
