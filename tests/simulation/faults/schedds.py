"""Faults of the sites' schedds"""

from tests.support.clock import now
from tests.support.statuses import IDLE, RUNNING

from ..world import AD_LIFETIME, drone_of
from .base import BaseFaults


class ScheddFaults(BaseFaults):
    def do_restart_schedd(self):
        schedd = self.some_schedd()
        schedd.down_until = self.until(5, 100, 900, 4000)
        return f"{schedd.label} until {schedd.down_until:.0f}"

    def do_restart_schedd_and_its_jobs(self):
        """It was down for longer than their lease"""
        if not (schedd := self.some_schedd()).reachable:
            return None
        schedd.down_until = self.until(2500, 4000)
        for job in schedd.jobs.values():
            if job.status == RUNNING and drone_of(job) not in {
                *self.referee.doomed,
                None,
            }:
                job.move(IDLE)
                self.referee.excuse(drone_of(job))
        return f"{schedd.label} until {schedd.down_until:.0f}"

    def do_freeze_schedd(self):
        schedd = self.some_schedd()
        schedd.frozen_until = self.until(60, 200, 900)
        return f"{schedd.label} until {schedd.frozen_until:.0f}"

    def do_fail_every_other_query(self):
        schedd = self.some_schedd()
        schedd.flaky_until = self.until(600, 3000)
        return f"{schedd.label} until {schedd.flaky_until:.0f}"

    def do_freeze_schedd_in_a_submit(self):
        if drones := self.order_at(schedd := self.some_schedd(), 1):
            schedd.frozen_until = self.until(200, 900)
        return drones

    def do_commit_a_submit_very_late(self):
        schedd, delay = self.some_schedd(), self.random.choice([200, 400, 4000])

        def withhold():
            late, schedd.pending = schedd.pending, []
            schedd.withheld += late
            for tags in late:
                for tag in tags:
                    self.referee.excuse(tag["uuid"])

            def commit():
                schedd.withheld = [t for t in schedd.withheld if t not in late]
                schedd.pending += late

            self.until(delay, then=commit)

        if drones := self.order_at(schedd, 1):
            schedd.frozen_until = self.until(130, then=withhold)
            self.until(delay + 200)
        return drones

    def do_lose_replies(self):
        (schedd := self.some_schedd()).lose += 2
        return self.order_at(schedd)

    def do_repeat_commands(self):
        (schedd := self.some_schedd()).repeat += 2
        return self.order_at(schedd)

    def may_lie(self, schedd, briefly=True):
        """Nothing leads back to a job without tags once its window has ended"""
        untagged = any(drone_of(job) and not job.uuid for job in schedd.jobs.values())
        return not untagged or (briefly and self.history.layout.windows.generous)

    def do_answer_with_an_empty_queue(self):
        if self.may_lie(schedd := self.some_schedd()) and self.gap("queue", 100):
            schedd.blind_until = self.until(100)
            return schedd.label

    async def do_answer_with_the_first_row(self):
        """For much longer than the site's grace.absence"""
        if self.may_lie(schedd := self.some_schedd()) and await self.in_order(2):
            schedd.curt_until = self.until(600, 2 * AD_LIFETIME)
            await self.history.advance(schedd.curt_until - now() + 100)
            return schedd.label

    def do_limit_jobs(self):
        schedd = self.some_schedd()
        schedd.limit = len(schedd.jobs) + 1
        self.until(600, then=lambda: setattr(schedd, "limit", None))
        return self.order_at(schedd)

    def do_forbid_removals(self):
        (schedd := self.some_schedd()).forbidden = True
        self.until(600, 2000, then=lambda: setattr(schedd, "forbidden", False))
        return schedd.label

    def do_lose_queue(self):
        return self.lose_queue(self.some_schedd())

    def lose_queue(self, schedd):
        if not schedd.reachable:
            return None
        jobs = [job for job in schedd.jobs.values() if drone_of(job)]
        # Nothing tells a stranger's job from ours if it has the same id and minute.
        young = any(schedd.clock() - job.queued < 70 for job in jobs)
        schedd.lose_queue()
        for job in jobs:
            self.referee.job_lost(job)
        for _ in range(0 if young else self.random.choice([0, 4])):
            schedd.add([{}, {}])  # other people's
        self.order_at(schedd)
        return schedd.label

    # Hidden jobs

    def tick(self):
        """Only the reply to a submit tells of a job that the queries do not show"""
        super().tick()
        for schedd in self.world.schedds:
            if schedd.retags or now() < schedd.blind_until:
                tags = [tag for tags in schedd.pending for tag in tags]
                drones = [
                    *map(drone_of, schedd.jobs.values()),
                    *(t["uuid"] for t in tags),
                ]
                for row in filter(None, map(self.history.registry.rows.get, drones)):
                    if row.job_id is None:
                        self.referee.excuse(row.uuid)

    def do_change_the_tags_of_new_jobs(self):
        """A transform does that, until an administrator mends it and the jobs"""
        if (schedd := self.some_schedd()).retags:
            return None

        def mend():
            schedd.retags = None
            for job in schedd.jobs.values():
                job.site = job.notes.pop("site", job.site)

        schedd.retags, end = "Elsewhere", self.until(300, 1500, 3000, then=mend)
        # Only the process that has submitted a job knows that the job is hidden.
        self.spare_tardis(end + 300)
        return self.order_at(schedd)

    def do_hide_the_queue_after_a_submit(self):
        schedd, seconds = self.some_schedd(), self.random.choice([100, 1500])
        if not (
            self.may_lie(schedd, briefly=seconds == 100) and self.gap("queue", seconds)
        ):
            return None
        schedd.blind_until = self.until(seconds)
        drones = self.order_at(schedd, 1)
        if seconds > 100:
            self.spare_tardis(schedd.blind_until + 300)
            for drone in filter(None, map(drone_of, schedd.jobs.values())):
                self.referee.excuse(drone)
        return drones

    async def do_lose_the_spool_with_a_hidden_job(self):
        """The history can be read, and never shows the job"""
        if drones := self.do_change_the_tags_of_new_jobs():
            await self.history.advance(100)
            lost = [self.lose_queue(s) for s in self.world.schedds if s.retags]
            return f"{drones} at {lost}"
