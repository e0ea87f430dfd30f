"""``drain`` says beforehand which payloads it would evict, and the startds do that"""

import re
import time

import pytest

from tardis_resilient.testing.drones import PAYLOAD, write_drone
from tardis_resilient.testing.processes import wait_until
from tests.support import cli
from tests.support.jobs import WAIT, Puppets, starts
from tests.support.statuses import COMPLETED

from . import also_with_bindings, on_both_backends

#: HTCondor's default for MachineMaxVacateTime
VACATE = 600


class Overlay:
    """Real drones with payloads, and the command ``drain``"""

    def __init__(self, pool, new_tardis, folder):
        self.pool, self._folder = pool, folder
        self.tardis = new_tardis(pool.address, write_drone(folder, pool)).start()
        self.file = cli.save(self.tardis)
        (payloads := folder / "payloads").mkdir()
        self._puppets = Puppets(payloads)

    def drones(self, count, **settings):
        write_drone(self._folder, self.pool, settings)
        return self.tardis.launch(count)

    def drone(self, **settings):
        return self.drones(1, **settings)[0]

    def payload(self, drone, *lines):
        """Give its job id, once its slot ad shows it"""
        job = self.pool.submit(
            f"executable = {self._puppets.script}\nrequest_memory = 16\n"
            "request_disk = 1024\nenvironment = TardisDroneUuid=payload\n"
            f'requirements = TARGET.TardisDroneUuid == "{drone}"\n'
            f"log = {self._folder}/$(Cluster).$(Process).log\n"
            + "".join(f"{line}\n" for line in (*lines, "queue"))
        )
        shown = ("condor_status", "-constraint", f'JobId == "{job}"', "-af", "Name")
        wait_until(lambda: starts(self._log(job)), "the payload")
        wait_until(lambda: self.pool.run(*shown).stdout, "its slot ad")
        return job

    def _log(self, job):
        return self._folder / f"{job}.log"

    def age(self, job):
        age = ("condor_q", job, "-af", "ServerTime - JobCurrentStartDate")
        return int(self.pool.run(*age).stdout)

    def evicted(self, job):
        """The time of the eviction, or None"""
        event = re.search(r"^004 \S+ (\S+ \S+)", self._log(job).read_text(), re.M)
        return event and time.mktime(time.strptime(event[1], "%Y-%m-%d %H:%M:%S"))

    def drain(self, *which):
        """Give the earliest and the latest time of each eviction that it announces"""
        began = time.time()
        report = cli.report("drain", self.file, *which, "--yes")
        ended = time.time()
        assert not [row for row in report["drones"] if row["evictions_unknown"]]
        return {
            each["job_id"]: (
                began + each["earliest_seconds"],
                ended + each["latest_seconds"],
            )
            for row in report["drones"]
            for each in row["evictions"]
        }

    def await_eviction(self, job, earliest, latest):
        """The startd looks at its jobs every five seconds, and may be slow"""
        when = wait_until(lambda: self.evicted(job), f"the eviction of {job}")
        assert earliest - 5 <= when <= latest + 20
        return when

    def finish(self, job):
        """It has run once, and to its end"""
        self._puppets.end("payload")
        where = f"ClusterId == {job.partition('.')[0]}"
        (ad,) = wait_until(lambda: self.pool.history(where=where), "its end")
        assert (ad["JobStatus"], ad["ExitCode"], ad["NumJobStarts"]) == (
            COMPLETED,
            0,
            1,
        )


@pytest.fixture
def overlay(pool, new_pool, new_tardis, tmp_path):
    return Overlay(new_pool("collector negotiator schedd"), new_tardis, tmp_path)


@also_with_bindings
def test_short_retirement_and_a_job_that_lowers_its_own(overlay):
    hasty = overlay.drone(MAXJOBRETIREMENTTIME=VACATE)
    patient, other = overlay.drones(2)
    young, spared = overlay.payload(hasty), overlay.payload(patient)
    modest = overlay.payload(other, "max_job_retirement_time = 300")
    (owner,) = {ad["User"] for ad in overlay.pool.jobs("User")}

    findings = cli.report("check", overlay.file)["findings"]
    (warning,) = (f for f in findings if "MaxJobRetirementTime" in f["message"])
    assert warning["message"].endswith(f"payloads: {hasty}")
    assert "plus MachineMaxVacateTime" in warning["remedy"]
    plan = cli.run("drain", overlay.file, "--site", "Site", typed="n\n", code=1)
    assert f"evict job {young} of {owner} at once (drone {hasty}," in plan
    assert f"evict job {modest} of {owner} at once (drone {other}," in plan
    assert "can evict: 2 at once. " in plan and "Cannot tell" not in plan
    assert not overlay.evicted(young)

    announced = overlay.drain("--site", "Site")
    assert sorted(announced) == [young, modest]
    for job, times in announced.items():
        overlay.await_eviction(job, *times)
    overlay.tardis.reach("Down", hasty, other)
    overlay.finish(spared)
    overlay.tardis.reach("Down", patient)


@on_both_backends
@pytest.mark.matrix
def test_old_payloads_whose_slot_ads_are_out_of_date(overlay):
    """One has used up its retirement since the last ad, and the other nearly has"""
    times = {"UPDATE_INTERVAL": 3600, "WANT_VACATE": False}
    nearly = overlay.drone(MAXJOBRETIREMENTTIME=VACATE + 80, **times)
    wholly = overlay.drone(MAXJOBRETIREMENTTIME=VACATE + 35, **times)
    older, old = overlay.payload(nearly), overlay.payload(wholly)
    wait_until(lambda: overlay.age(old) > 35, "the payloads to age")
    plan = cli.run("drain", overlay.file, nearly, wholly, typed="n\n", code=1)
    assert re.search(rf"job {old} of \S+ at once", plan)
    assert re.search(rf"job {older} of \S+ in \d+s \(", plan)
    announced = overlay.drain(nearly, wholly)
    for job in (old, older):
        overlay.await_eviction(job, *announced[job])


@on_both_backends
@pytest.mark.matrix
def test_vacate_time_of_a_job_and_payloads_that_share_a_startd(overlay):
    alone = overlay.drone(MAXJOBRETIREMENTTIME=7200)
    shared = overlay.drone(
        MAXJOBRETIREMENTTIME="TARGET.Wanted",
        NUM_CPUS=2,
        SLOT_TYPE_1="50%",
        SLOT_TYPE_2="50%",
        NUM_SLOTS_TYPE_2=1,
        SLOT_TYPE_2_PARTITIONABLE=False,
    )
    slow = overlay.payload(alone, "job_max_vacate_time = 7200")
    long = overlay.payload(shared, "+Wanted = 7200", "rank = SlotID == 1")
    short = overlay.payload(shared, "+Wanted = 50")
    announced = overlay.drain(alone, shared)
    assert sorted(announced) == [slow, short]
    overlay.await_eviction(slow, *announced[slow])
    earliest, latest = announced[short]
    assert latest - earliest > 20
    overlay.await_eviction(short, latest - 10, latest)
    overlay.finish(long)


def as_drone(name, **more):
    return {
        "TardisDroneUuid": '"d"',
        "STARTD_ATTRS": "TardisDroneUuid",
        "STARTD_NAME": f"{name}@localhost",
        "START": f'TARGET.Wants =?= "{name}"',
        "MAXJOBRETIREMENTTIME": 86400,
        "UPDATE_INTERVAL": 1,
        **more,
    }


def queue_drone(pool):
    pool.submit(f'{PAYLOAD}{WAIT}\n+TardisSite="Site"\n+TardisDroneUuid="d"\nqueue\n')


def run_on(pool, *startds):
    """Run one payload on each startd"""
    jobs = [pool.submit(f'{PAYLOAD}+Wants = "{name}"\nqueue\n') for name in startds]
    shown = ("condor_status", "-constraint", "isString(JobId)", "-af", "JobId")
    wait_until(lambda: {*jobs} <= {*pool.run(*shown).stdout.split()}, "the payloads")
    return jobs


@also_with_bindings
def test_each_living_startd_is_drained_and_no_dead_one(new_pool, use, new_tardis):
    pool = use(new_pool(settings=as_drone("first")))
    second = {"MAXJOBRETIREMENTTIME": VACATE, "SEC_USE_FAMILY_SESSION": False}
    new_pool("startd", as_drone("second", **second), pool.port)
    queue_drone(pool)
    _, doomed = run_on(pool, "first", "second")
    dead = {"LastHeardFrom": int(time.time()) - 100, "MaxJobRetirementTime": 0}
    job = {"JobId": '"9.0"', "RetirementTimeRemaining": 0, "NumDynamicSlots": 1}
    pool.advertise({"d": {"Name": '"slot1@dead"', **dead, **job}})
    wait_until(lambda: len(pool.slots("Name")) == 3, "the dead startd's ad")
    report = cli.report("drain", cli.save(new_tardis(pool.address)), "d", "--yes")
    (row,) = report["drones"]
    assert (row["startds_drained"], row["evictions_unknown"]) == (2, None)
    assert [each["job_id"] for each in row["evictions"]] == [doomed]
    told = "\n".join(finding["message"] for finding in report["findings"])
    assert "MaxJobRetirementTime of 600 seconds" in told
    assert "count as dead" in told and "slot1@dead" in told
    wait_until(lambda: sum("Draining" in ad for ad in pool.slots()) == 2, "the drains")


UNKNOWN = "Cannot tell which payloads the drain would evict on"


@on_both_backends
@pytest.mark.matrix
def test_drain_says_what_it_cannot_find_out(pool, new_pool, new_tardis):
    tardis = new_tardis()
    (drone,) = tardis.start().launch(1)
    tardis.kill()
    vacate = "(TARGET.Slow =?= true) * 600"
    named = as_drone("only", TardisDroneUuid=f'"{drone}"', MachineMaxVacateTime=vacate)
    overlay = new_pool(settings=named)
    run_on(overlay, "only")
    file = cli.save(new_tardis(overlay.address))

    def reason():
        plan = cli.run("drain", file, drone, typed="n\n", code=1)
        return re.search(f"{UNKNOWN} {drone}, or how soon, because (.*)", plan)[1]

    assert reason() == "a vacate time is not a plain number"
    with overlay.down("schedd"):
        assert re.match(r"the overlay's schedd \S+ gave no answer", reason())
    with overlay.down("collector"):
        assert reason() == "we have got no slot ad"


@pytest.mark.once
def test_thousands_of_payloads_take_few_lines(new_pool, use, new_tardis):
    """Their schedd is not in the pool, and one of them has no ad of its own"""
    pool = use(new_pool("collector schedd"))
    queue_drone(pool)
    ads = {"d": {"NumDynamicSlots": 2001}}
    for n in range(2000):
        ads[f"dynamic{n}"] = {
            "Name": f'"slot1_{n}@d"',
            "PartitionableSlot": False,
            "DynamicSlot": True,
            "JobId": f'"7.{n}"',
            "GlobalJobId": f'"far#7.{n}#1"',
            "RemoteUser": f'"user{n % 50}"',
            "RetirementTimeRemaining": n % 2 * 900,
            "MachineMaxVacateTime": 600,
        }
    pool.advertise(ads)
    names = ("condor_status", "-af", "Name")
    wait_until(lambda: len(pool.run(*names).stdout.split()) == 2001, "the ads")
    plan = cli.run(
        "drain", cli.save(new_tardis(pool.address)), "d", typed="n\n", code=1
    )
    assert "can evict: 1000 at once, 1000 within 30m. By owner: user" in plan
    assert "job 7.1 of user1 in 5m (drone d, schedd far)" in plan
    assert f"{UNKNOWN} d" in plan and len(plan) < 4000
