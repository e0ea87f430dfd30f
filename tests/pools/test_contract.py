"""What the adapters rely on, from the model and from both real back ends"""

import time
from contextlib import contextmanager
from string import Template

import pytest

from tardis_resilient import condor
from tardis_resilient.condor.interface import DRONE
from tardis_resilient.core.model.ads import Action, cluster_of
from tardis_resilient.core.model.scope import EVERYWHERE, Scope
from tardis_resilient.core.payload.running_jobs import StartdIdentity
from tardis_resilient.failures import Failure, OverQuota, Refused, Timeout
from tardis_resilient.settings import Access, OverlaySettings, ScheddAddress
from tardis_resilient.testing.daemon import RATIOS
from tardis_resilient.testing.processes import wait_until
from tests.support import jobs
from tests.support.model import ModelCollector, ModelCollectors, ModelSchedd
from tests.support.statuses import COMPLETED, HELD, IDLE, REMOVED, RUNNING, SUSPENDED

pytestmark = [
    pytest.mark.parametrize("backend", ["model", "tools", "bindings"]),
    pytest.mark.by_version,
]

LIMIT = 20


class Rig:
    """The interface, called from a test. Subclasses do things behind its back."""

    def submit(self, *drones, site="A"):
        return self.call(
            self.schedd.submit(self.description, site, "small", drones, {})
        ).ids

    def queue(self, *sites, **untagged):
        found = self.call(self.schedd.queue(Scope(sites or ("A",), **untagged)))
        return {job.id: job for job in found}

    def statuses(self):
        return {job.uuid: job.status for job in self.queue().values()}

    def act(self, action, *targets, reason=""):
        unmoved = self.call(self.schedd.act(action, targets, reason))
        return {job.id: job.status for job in unmoved}

    def query(self):
        (address,) = self.call(self.collectors.addresses())
        return self.call(self.collectors.query(address))


class ModelRig(Rig):
    description = "executable = x"

    def __init__(self):
        self.schedd, self._collector = ModelSchedd(timeout=0.2), ModelCollector()
        self._collector.timeout, self.schedd.limit = 0.2, LIMIT
        self.collectors = ModelCollectors(self._collector)
        self._overlay_schedd = self.collectors.add_overlay_schedd("schedd")
        self._overlay_schedd.timeout = 0.2
        self.lose_queue, self.advertise = self.schedd.lose_queue, self._collector.hear
        self.restart_collector = self._collector.restart

    def linger(self):
        self.schedd.lingers = (REMOVED, COMPLETED)

    def untagged(self, drone):
        return self.schedd.add([{"named": drone}])[0]

    def run(self, job_id):
        self.schedd.jobs[job_id].move(RUNNING)

    def employ(self):
        """Run a job on the pool's own startd"""
        self._overlay_schedd.running["job"] = "worker"
        self._collector.hear("worker", jobs=1)

    def hold(self, job_id):
        self.schedd.jobs[job_id].move(HELD)

    def finish(self, job_id, drone, code, status):
        self.schedd.jobs[job_id].move(COMPLETED, exit_code=code)

    @contextmanager
    def _until(self, daemon, key):
        parts = (
            [self.schedd, self._overlay_schedd]
            if daemon == "schedd"
            else [self._collector]
        )
        for part in parts:
            setattr(part, key, float("inf"))
        yield
        for part in parts:
            setattr(part, key, -1)

    def down(self, daemon):
        return self._until(daemon, "down_until")

    def frozen(self, daemon):
        return self._until(daemon, "frozen_until")


class RealRig(Rig):
    def __init__(self, pool, puppets, backend):
        self._pool, self._puppets, self._backend = pool, puppets, backend
        self.lose_queue, self.down = pool.lose_queue, pool.down
        self._describe()
        self._connect(timeout=120)

    def _connect(self, timeout):
        access = Access(self._backend, timeout)
        self.schedd = condor.connect_schedd(access, ScheddAddress())
        overlay = OverlaySettings(access, ratios=RATIOS)
        self.collectors = condor.connect_collectors(overlay)

    def _describe(self, *more):
        self._puppets.write(jobs.WAIT, *more)
        self.description = Template(self._puppets.jdl.read_text()).substitute(
            Environment=f"TardisDroneUuid={DRONE}", Cores=1
        )

    def linger(self):
        self._describe("leave_in_queue = true")

    def untagged(self, drone):
        return self._pool.submit(f"{self.description.replace(DRONE, drone)}queue\n")

    def run(self, job_id):
        jobs.let_run(self._pool, job_id)
        jobs.await_status(self._pool, job_id)

    def employ(self):
        self.run(*self.submit("payload"))

    def hold(self, job_id):
        self._pool.run("condor_hold", job_id)

    def finish(self, job_id, drone, code, status):
        self._puppets.end(drone, f"exit {code}")
        jobs.await_status(self._pool, job_id, status)

    def advertise(self, drone, state="Unclaimed", activity="Idle"):
        ad = {"State": f'"{state}"', "Activity": f'"{activity}"'}
        self._pool.advertise({drone: ad})

    def restart_collector(self):
        self._pool.restart("collector")

    @contextmanager
    def frozen(self, daemon):
        self._connect(timeout=2)
        with self._pool.frozen(daemon):
            yield
        self._connect(timeout=120)


@pytest.fixture
def rig(backend, new_pool, use, puppets, thread):
    if backend == "model":
        rig = ModelRig()
    else:
        pool = use(new_pool(settings={"MAX_JOBS_PER_OWNER": LIMIT}))
        rig = RealRig(pool, puppets, backend)
    rig.call = thread.call
    return rig


def test_submit_and_query(rig):
    assert rig.queue() == {}
    ids = rig.submit("a", "b c")
    (other,) = rig.submit("z", site="a")
    old = rig.untagged("old")
    assert ids == ["1.0", "1.1"]
    assert sorted(job[:4] for job in rig.queue().values()) == [
        ("1.0", IDLE, "a", "A"),
        ("1.1", IDLE, "b c", "A"),
    ]
    job = rig.queue()["1.0"]
    assert 0 < job.queued <= job.changed + 1 <= job.clock + 2
    assert rig.queue("A", "a").keys() == {*ids, other}
    for site, found in (("A", ids), ("a", [])):
        assert (
            sorted(j.id for j in rig.call(rig.schedd.tagged_jobs(site, ids))) == found
        )
    assert rig.queue(untagged=((1, 2),)).keys() == {*ids}
    assert rig.queue(untagged=((cluster_of(old),) * 2,))[old].named is None
    found = rig.queue(untagged=(EVERYWHERE,), names=True)[old]
    assert (found.uuid, found.named) == (None, "old")
    with pytest.raises(OverQuota):
        rig.submit(*(f"d{n}" for n in range(LIMIT)))
    assert rig.queue().keys() == {*ids}


def test_actions_can_be_repeated(rig):
    idle, running, held = rig.submit("idle", "running", "held")
    rig.run(running)
    rig.hold(held)
    seen = rig.queue()
    assert seen[held].held_for_cause
    assert rig.act(Action.FORCE, seen[idle]) == {idle: IDLE}
    for _ in range(2):
        assert rig.act(Action.REMOVE_UNLESS_RUNNING, *seen.values()) == {
            running: RUNNING
        }
    # A real schedd passes this on, and one for a job that is just starting is lost.
    wait_until(lambda: not rig.act(Action.SUSPEND, *seen.values()), "the suspension")
    assert rig.act(Action.SUSPEND, *seen.values()) == {}
    assert rig.statuses()["running"] == SUSPENDED
    for _ in range(2):
        assert rig.act(Action.REMOVE, *seen.values()) == {}
    wait_until(lambda: not rig.queue(), "an empty queue")


def test_jobs_that_linger(rig):
    rig.linger()
    removed, completed = rig.submit("removed", "completed")
    rig.run(completed)
    rig.finish(completed, "completed", 3, COMPLETED)
    (details,) = rig.call(rig.schedd.details([completed], history=False))
    assert (details.job.status, details.exit_code, details.failed) == (
        COMPLETED,
        3,
        True,
    )
    seen = rig.queue()
    assert rig.act(Action.SUSPEND, seen[removed]) == {removed: IDLE}
    for _ in range(2):
        assert rig.act(Action.REMOVE_UNLESS_RUNNING, *seen.values()) == {}
        assert rig.statuses() == {"removed": REMOVED, "completed": REMOVED}
    for _ in range(2):
        assert rig.act(Action.FORCE, *seen.values()) == {}
    wait_until(lambda: not rig.queue(), "an empty queue")


def test_completed_job_that_we_cleared_has_its_own_end(rig):
    rig.linger()
    cleared, removed = ids = rig.submit("cleared", "removed")
    for job_id in ids:
        rig.run(job_id)
    rig.finish(cleared, "cleared", 3, COMPLETED)
    seen = rig.queue()
    for action in (Action.REMOVE, Action.FORCE):
        rig.act(action, *seen.values())

    def both():
        found = rig.call(rig.schedd.details(ids, history=True))
        return len(found) == 2 and {details.job.id: details for details in found}

    found = wait_until(both, "the history")
    assert (found[cleared].failed, found[cleared].reason) == (True, None)
    assert found[cleared].job.changed <= seen[cleared].changed
    assert found[removed].job.status is REMOVED


def test_holds_and_exits_are_interruptions(rig):
    rig.linger()
    ids = rig.submit("held", "exited", "running")
    rig.hold(ids[0])
    for job_id in ids[1:]:
        rig.run(job_id)
    rig.finish(ids[1], "exited", 0, COMPLETED)
    assert [rig.queue()[job_id].interruptions for job_id in ids] == [1, 1, 0]


def test_history(rig):
    failed, removed, waiting = rig.submit("failed", "removed", "waiting")
    rig.run(failed)
    rig.finish(failed, "failed", 7, None)
    reason = 'it\'s "$(text)" \\ here'
    rig.act(Action.REMOVE, rig.queue()[removed], reason=reason)

    def both():
        keys = [failed, "removed", waiting]
        found = rig.call(rig.schedd.details(keys, history=True))
        return found if len(found) >= 2 else None

    assert [
        (details.job.id, details.job.uuid, details.job.status, details.exit_code or 0)
        for details in wait_until(both, "the history")
    ] == [(removed, "removed", REMOVED, 0), (failed, "failed", COMPLETED, 7)]
    assert both()[0].reason.startswith(reason)


def test_an_id_alone_moves_no_job(rig):
    rig.submit("ours")
    rig.untagged("stock")
    before = rig.queue(untagged=(EVERYWHERE,))
    wait_until(lambda: rig.queue()["1.0"].clock > before["2.0"].queued, "a new second")
    rig.lose_queue()
    assert {*rig.submit("new"), rig.untagged("stranger")} == before.keys()
    assert rig.act(Action.REMOVE, *before.values()) == {}
    after = rig.queue(untagged=(EVERYWHERE,))
    assert [job.status for job in after.values()] == [IDLE, IDLE]
    assert rig.act(Action.REMOVE, *after.values()) == {}
    wait_until(lambda: not rig.queue(untagged=(EVERYWHERE,)), "an empty queue")


def test_no_answer_is_a_failure(rig):
    rig.submit("a")
    (job,) = rig.queue().values()
    for outage, kind in ((rig.down, Failure), (rig.frozen, Timeout)):
        with outage("schedd"):
            with pytest.raises(kind):
                rig.queue()
            with pytest.raises(kind):
                rig.act(Action.REMOVE, job)
            with pytest.raises(Refused if kind is Failure else Timeout):
                rig.submit("b")
        assert rig.statuses()["a"] == IDLE
        with outage("collector"), pytest.raises(kind):
            rig.query()


def test_collector_query(rig):
    born = time.monotonic()
    rig.advertise("a")
    rig.advertise("b", "Drained", "Retiring")
    wait_until(lambda: "b" in rig.query().slots, "the ads")
    slots = rig.query().slots
    assert slots["a"].name.startswith("slot1@a")
    assert slots["a"][1:6] == ("Unclaimed", "Idle", (0.75,), False, 0)
    assert slots["b"][1:3] == ("Drained", "Retiring")
    with pytest.raises(Failure):
        rig.call(rig.collectors.drain(*rig.call(rig.collectors.addresses()), "slot1@c"))
    first = max(start.stamp for start in wait_until(lambda: rig.query().starts, "age"))
    wait_until(lambda: time.monotonic() > born + 3, "a start that can be told apart")
    restarted = time.monotonic()
    rig.restart_collector()
    starts = wait_until(lambda: rig.query().starts, "a signal")
    assert not rig.query().slots.keys() & {"a", "b"}
    assert max(start.stamp for start in starts) > first
    assert min(start.age for start in starts) <= time.monotonic() - restarted


def test_payloads_show_in_the_ad_and_at_the_schedd(rig):
    def busy():
        return [item for item in rig.query().slots.items() if item[1].payloads == 1]

    def shown(drone):
        return rig.call(rig.collectors.payloads(*schedd)).leases_on(drone)

    (schedd,) = wait_until(lambda: rig.query().schedds, "the schedd's ad").items()
    rig.employ()
    (worker,) = wait_until(busy, "the slot's update")
    with rig.down("collector"):
        assert shown(StartdIdentity.of(*worker)) and not shown(
            StartdIdentity.of("other", None)
        )
    for outage, kind in ((rig.frozen, Timeout), (rig.down, Failure)):
        with outage("schedd"), pytest.raises(kind):
            shown(StartdIdentity.of(*worker))
