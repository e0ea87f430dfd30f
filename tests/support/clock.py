"""An event loop on which an hour takes no time"""

import asyncio
import selectors


def now():
    """Return the true time. Unlike the product's clock, it has the standstills too."""
    return asyncio.get_running_loop().time()


class _Selector(selectors.SelectSelector):
    time = 0.0

    def select(self, timeout=None):
        if timeout is None:
            raise RuntimeError("every task waits, and none for the clock")
        self.time += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _Selector()
        super().__init__(self._clock)
        self._clock_resolution = 1e-6

    def time(self):
        return self._clock.time

    def run_in_executor(self, executor, function, *args):
        future = self.create_future()
        try:
            future.set_result(function(*args))
        except Exception as error:
            future.set_exception(error)
        return future


async def cancel_other_tasks():
    while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
        for task in tasks:
            task.cancel()
        # The stock adapters need a second cancel if one of their commands is starting.
        await asyncio.wait(tasks, timeout=0.5)


def run_virtually(work):
    loop = VirtualLoop()
    try:
        return loop.run_until_complete(work)
    finally:
        loop.run_until_complete(cancel_other_tasks())
        loop.close()
