"""An event loop on which an hour takes no time"""

import asyncio
import heapq
import itertools
import time

#: Timers that are due within this many seconds of each other fire together.
_RESOLUTION = 1e-6


def now():
    """Return the true time. Unlike the product's clock, it has the standstills too."""
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        return time.monotonic()  # The contract tests run the model in real time.
    return loop.time() + getattr(loop, "suspended_for", 0)


class VirtualLoop(asyncio.BaseEventLoop):
    """Has no I/O, and jumps to the next timer when no task is ready.

    asyncio's own scheduling would take a third of a simulated history's time.
    """

    def __init__(self):
        super().__init__()
        self._time = 0.0
        #: The seconds for which the machine was suspended. The loop's clock lacks them.
        self.suspended_for = 0.0
        self._timers, self._serials = [], itertools.count()

    def time(self):
        return self._time

    def skip(self, seconds, suspended=False):
        """Let time pass in which no task runs."""
        if suspended:
            self.suspended_for += seconds
        else:
            self._time += seconds

    def call_soon(self, callback, *args, context=None):
        self._ready.append(handle := asyncio.Handle(callback, args, self, context))
        return handle

    call_soon_threadsafe = call_soon

    def call_later(self, delay, callback, *args, context=None):
        # A real clock moves on even in a delay that is only an error of rounding.
        when = self._time + max(delay, 1e-9)
        return self.call_at(when, callback, *args, context=context)

    def call_at(self, when, callback, *args, context=None):
        handle = asyncio.Handle(callback, args, self, context)
        heapq.heappush(self._timers, (when, next(self._serials), handle))
        return handle

    def _run_once(self):
        ready, timers = self._ready, self._timers
        if not ready:
            while timers and timers[0][2].cancelled():
                heapq.heappop(timers)
            if not timers:
                raise RuntimeError("every task waits, and none for the clock")
            self._time = max(self._time, timers[0][0])
        while timers and timers[0][0] < self._time + _RESOLUTION:
            when, _, handle = heapq.heappop(timers)
            self._time = max(self._time, when)
            ready.append(handle)
        for _ in range(len(ready)):
            if not (handle := ready.popleft())._cancelled:
                handle._run()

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
