"""An event loop on a thread of its own, so that a test can block while it runs"""

import asyncio
import threading
import weakref

from .clock import cancel_other_tasks


class LoopThread:
    def __init__(self):
        self.loop = asyncio.new_event_loop()
        #: the commands of stock adapters, which never close one that is cancelled
        self._shells, start = weakref.WeakSet(), self.loop.subprocess_shell

        async def start_shell(*args, **options):
            transport, protocol = await start(*args, **options)
            self._shells.add(transport)
            return transport, protocol

        self.loop.subprocess_shell = start_shell
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()

    def begin(self, work):
        return asyncio.run_coroutine_threadsafe(work, self.loop)

    def call(self, work):
        return self.begin(work).result()

    def gather(self, calls):
        """The result or the exception of each, all begun at once"""

        async def together():
            return await asyncio.gather(*calls, return_exceptions=True)

        return self.call(together())

    async def _end_all(self):
        await cancel_other_tasks()
        for transport in self._shells:
            transport.close()

    def close(self):
        self.call(self._end_all())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()
