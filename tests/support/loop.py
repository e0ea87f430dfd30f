"""An event loop on a thread of its own, so that a test can block while it runs"""

import asyncio
import threading

from .clock import cancel_other_tasks


class LoopThread:
    def __init__(self):
        self.loop = asyncio.new_event_loop()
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

    def close(self):
        self.call(cancel_other_tasks())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()
