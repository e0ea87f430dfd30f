"""Holds what ``why`` and ``report`` tell against the world.

It knows nothing of our core: it gets the commands' JSON, and sees the world.

Times
    No window ends a drone before a time that ``why`` gave for that wait, unless ``why``
    said that it can be sooner. Nor does one while ``why`` shows no such wait, or shows
    a payload that keeps the drone.
Causes
    The world has done to each drone what its cause says. ``why``, ``report`` and the
    job's ``RemoveReason`` agree, and the story has nothing on the startd after the end.
Outages
    An outage is a run of queries that a daemon has failed, whichever process of TARDIS
    has sent them. ``report`` has each with its length, and each restart of a collector.
"""

from collections import Counter, defaultdict
from datetime import datetime
from itertools import dropwhile, pairwise, takewhile
from typing import NamedTuple

from tests.support.clock import now
from tests.support.statuses import COMPLETED, HELD, REMOVED, SUSPENDED

from .shown import REACTION
from .world import drone_of

_FOR_AN_AD = ("its ad to come back", "its slot to leave", "its startd to join")
#: how each wait begins, by the cause with which its window ends a drone
_WAITS = {
    "held": ("its held job",),
    "spooling": ("its held job",),
    "suspended": ("its suspended job",),
    "left_queue": ("its job to show", "the outcome of its submit"),
    "orphan": ("its removal as an orphan",),
}
#: the causes that a status of a drone's job can bring about
_CAUSES_BY_STATUS = {
    HELD: {"held", "spooling", "kept_failing"},
    SUSPENDED: {"suspended"},
    COMPLETED: {"exited"},
    REMOVED: {"removed"},
}
_UNWANTED = ("has a better job", "has given up the job's", "does not know the job's")
_OF_THE_STARTD = {"ad_missing", "slot_in_owner", "slot_state", "back_in_overlay"}
_OF_THE_STARTD |= {
    "integrated",
    "joined",
    "countdown",
    "absent_too_long",
    "limit_reached",
    "never_joined",
}


class Told(NamedTuple):
    """One answer of ``why``"""

    at: float
    #: what to add to true time to get the date of TARDIS's machine
    offset: float
    waits: list
    #: whether the drone had begun to end
    ending: bool

    def wait(self, beginnings):
        return next((w for w in self.waits if w["what"].startswith(beginnings)), None)

    def until(self, wait):
        return datetime.fromisoformat(wait["until"]).timestamp() - self.offset


class AccountReferee:
    def __init__(self, history):
        self._history, self._violate = history, history.referee.violate
        self._told = defaultdict(list)
        #: by drone: the causes that would be true
        self._true_causes = defaultdict(set)
        #: by the daemon's name: the first and the last failed query of each outage, and
        #: the next answer; and the starts that the answers of each collector have shown
        self._outages, self._starts = defaultdict(list), defaultdict(set)
        #: the times at which TARDIS could not see all jobs
        self._blind_times = []
        #: how many ends by a window, causes and outages we have checked
        self.checked = Counter()

    # What happens

    def why_told(self, story):
        offset = self._history.date() - now()
        self._told[story["drone"]].append(
            Told(now(), offset, story["waits"], bool(story["end"]))
        )

    def job_moved(self, job, status):
        if not (status == REMOVED and job.remove_reason):
            self._true_causes[drone_of(job)] |= _CAUSES_BY_STATUS.get(status, set())

    def job_requeued(self, job):
        self._true_causes[drone_of(job)].add("kept_failing")

    def queried(self, name, answered, started=None):
        outages = self._outages[name]
        is_open = outages and outages[-1][2] is None
        if answered:
            self._starts[name].add(started)
            if is_open:
                outages[-1][2] = now()
        elif is_open:
            outages[-1][1] = now()
        else:
            outages.append([now(), now(), None])

    def tick(self):
        history, world = self._history, self._history.world
        if not (history.tardis_runs and all(s.dependable for s in world.schedds)):
            self._blind_times.append(now())
        for order in history.given:
            for drone in order.drones:
                self._true_causes[drone].add("drain_command")
        for drone in history.registry.rows:
            jobs, causes = world.live_jobs(drone), self._true_causes[drone]
            if drone in history.daemon.cancelled:
                causes |= {"cancelled", "drained_by_tardis"}
            if len(jobs) > 1:
                causes |= {"second_job"}
            if not jobs or not all(job.schedd.dependable for job in jobs):
                causes |= {"left_queue"}
            ads = [ad for c in world.collectors for ad in c.ads.get(drone, {}).values()]
            in_all = all(c.ads.get(drone) for c in world.collectors if c.hears)
            if not in_all or any(ad.slot.state == "Owner" for ad in ads):
                causes |= {"absent", "absent_at_limit", "never_joined"}

    def state_changes(self, row, state):
        self.tick()
        drone, was_given_up = row.uuid, state == "ShutDownState"
        if row.state == "RequestState" or not row.job_id:
            self._true_causes[drone].add("not_submitted")
        if state == "DisintegrateState":
            was_given_up = drone not in self._history.world.drained
        if was_given_up and row.state != "DisintegrateState":
            self._check_give_up(drone)

    # Times

    def _check_give_up(self, drone):
        told = self._told[drone]
        self._check_wait(drone, told, _FOR_AN_AD, now())
        # The journal lags by up to one look, in which the last answer can have come.
        settled = [each for each in told if each.at <= now() - 40]
        if settled and settled[-1] is told[-1] and told[-1].wait("its payloads"):
            if not self._was_blind(now()):  # The payload may have ended unseen.
                self._violate("no window applied", f"{drone} was kept by a payload")
        for each in told[-3:]:
            if silence := each.wait("an answer on its payloads"):
                names = silence["source"].removeprefix("the silent schedd ").split(", ")
                silent = all(
                    outages and outages[-1][0] <= each.at and outages[-1][2] is None
                    for outages in map(self._outages.get, names)
                )
                if silent and now() < each.until(silence):
                    self._violate("ended too soon", f"{drone}: {silence}")

    def _check_wait(self, drone, told, beginnings, ended_at, must_show=True):
        self.checked["windows"] += 1
        told = [each for each in told if each.at < ended_at][::-1]
        told = list(dropwhile(lambda each: each.wait("TARDIS to end it"), told))
        if told and (last := told[0].wait(beginnings)):
            beginnings = last["what"]
        showing = list(takewhile(lambda each: each.wait(beginnings), told))
        if must_show and not (showing and showing[0].wait(beginnings)["until"]):
            # A daemon that answers again sets the timer going, and may complete it.
            if not (showing and "stands still" in showing[0].wait(beginnings)["ends"]):
                self._violate("no window applied", f"{drone}: {told[:1]}")
        for each in showing:
            wait = each.wait(beginnings)
            if wait["until"] and "sooner" not in wait["ends"]:
                if ended_at < each.until(wait):
                    self._violate("ended too soon", f"{drone} at {ended_at}: {each}")

    # The account at the end

    def check_account(self, stories, report):
        for story in stories:
            if story["end"]:
                self._check_end(story, story["end"]["cause"])
        gone = [s for s in stories if "gone" in _reasons(s)]
        for site in report["sites"]:
            ends = (s["end"] for s in gone if s["site"] == site["site"])
            told = Counter(end["cause"] if end else "unknown" for end in ends)
            if told != site["ended"]:
                self._violate("wrong cause", f"why has {told}, report {site['ended']}")
            if site["drones_kept"] > sum(s["site"] == site["site"] for s in stories):
                self._violate("wrong count", f"{site['drones_kept']} drones kept")
            self._check_outages(site)

    def _check_end(self, story, cause):
        self.checked["causes"] += 1
        drone, reasons = story["drone"], _reasons(story)
        true_causes = self._true_causes[drone]
        if drone in self._history.referee.unwatched:
            true_causes = true_causes | {"orphan"}
        if (
            "restored" in reasons
            and "ending" not in reasons[: reasons.index("restored")]
        ):
            true_causes = true_causes | {"before_restart"}
        if cause not in true_causes:
            self._violate("wrong cause", f"{drone}: {cause} is not in {true_causes}")
        if cause in _WAITS:
            ended_at = next(each.at for each in self._told[drone] if each.ending)
            # A hold can be over its time when TARDIS first sees it.
            must_show = cause in ("suspended", "left_queue") or not (
                self._was_blind(ended_at) or reasons.count("held") > 1
            )
            self._check_wait(
                drone, self._told[drone], _WAITS[cause], ended_at, must_show
            )
        jobs = [job for s in self._history.world.schedds for job in s.history]
        for job in (
            job for job in jobs if drone_of(job) == drone and job.remove_reason
        ):
            if not any(words in job.remove_reason for words in _UNWANTED):
                if cause not in ("exited", "removed", "orphan"):  # ``why`` says more.
                    if job.remove_reason != f"tardis-resilient: {story['end']['text']}":
                        self._violate("wrong cause", f"{drone}: {job.remove_reason}")
        if "gone" in reasons and "restored" not in reasons[reasons.index("gone") :]:
            if late := _OF_THE_STARTD.intersection(reasons[reasons.index("gone") :]):
                self._violate("story goes on", f"{drone}: {late}")

    def _was_blind(self, at):
        return any(0 <= at - each <= 2 * REACTION for each in self._blind_times)

    def _check_outages(self, site):
        history = self._history
        routes = history.layout.routes.items()
        schedds = {
            history.world.schedds[n] for (s, _), n in routes if s == site["site"]
        }
        # While a schedd hides our jobs, it counts as down although it answers.
        hidden = any("Cannot see the jobs" in line for line in history.log)
        names = [schedd.label for schedd in schedds if not hidden]
        for name in [*names, *history.world.overlay.members]:
            incidents = [each for each in site["incidents"] if each["name"] == name]
            outages = [each for each in incidents if each["outage"]]
            if len(outages) != len(self._outages[name]):
                self._violate("wrong count", f"{outages} for {self._outages[name]}")
            for told, true in zip(outages, self._outages[name], strict=False):
                self._check_length(told, *true)
            restarts = sum(each["restart"] for each in incidents)
            starts = sorted(self._starts[name] - {None})
            if starts and not history.reached["step_the_clock_of_a_collector"]:
                # The stamps of two starts within seconds of each other look the same.
                if restarts != sum(b - a > 3 for a, b in pairwise(starts)):
                    self._violate("wrong count", f"{restarts} restarts for {starts}")

    def _check_length(self, told, first_failed, last_failed, answered):
        self.checked["outages"] += 1
        if answered is None or told["seconds"] is None:
            is_right = answered is told["seconds"] is told["ended"]
        elif told["at_least"]:
            is_right = told["seconds"] <= answered - first_failed + 1
        else:
            is_right = abs(told["seconds"] - (answered - first_failed)) <= 60
        if not is_right:
            self._violate("wrong length", f"{told} for {first_failed} to {answered}")


def _reasons(story):
    return [line["reason"] for line in story["timeline"]]
