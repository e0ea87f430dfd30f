"""Users' jobs in an overlay pool"""

from tardis_resilient.testing.processes import wait_until

from .jobs import Puppets, starts, statuses
from .statuses import COMPLETED, RUNNING


class RunningJobs:
    """They take one drone each, and run until told to end"""

    def __init__(self, overlay, folder, count):
        (folder := folder / "payloads").mkdir()
        self._overlay, self._puppets = overlay, Puppets(folder)
        overlay.submit(
            f"executable = {self._puppets.script}\nrequest_memory = 16\n"
            "request_disk = 1024\nenvironment = TardisDroneUuid=payload\n"
            f"log = {folder}/events\nqueue {count}\n"
        )
        self.count = count
        wait_until(lambda: starts(folder / "events") == count, "the payloads")

    def drones(self):
        ads = self._overlay.jobs("RemoteHost")
        return [ad["RemoteHost"].split("@")[1] for ad in ads if ad]

    def running(self):
        return [*statuses(self._overlay).values()] == [RUNNING] * self.count

    def finish(self):
        """Each has run once, and to its end"""
        assert self.running()
        self._puppets.end("payload")
        wait_until(lambda: len(self._overlay.history()) == self.count, "their end")
        for ad in self._overlay.history():
            end = ad["JobStatus"], ad["ExitCode"], ad["NumJobStarts"]
            assert end == (COMPLETED, 0, 1)
