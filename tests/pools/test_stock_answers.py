"""On the same pool we answer as stock does, or docs/migration.md has the difference"""

import pytest

from tardis_resilient.testing.daemon import OURS, STOCK
from tardis_resilient.testing.processes import wait_until
from tests.support.jobs import WAIT, await_status, let_run
from tests.support.migration import documented
from tests.support.statuses import COMPLETED, SUSPENDED

from . import on_both_backends

pytestmark = [on_both_backends, pytest.mark.by_version]

FAILED = "TardisResourceStatusUpdateFailed"
#: where the two differ: stock's answer, ours, and the row of docs/migration.md
DIFFERENCES = {
    "status of held": ("Error", "Booting", "A held job"),
    "status of suspended": ("Stopped", "Running", "A job that others have suspended"),
    "status of removed": ("Running", "Stopped", "A job in the queue as Removed"),
    "stop of idle": (FAILED, None, "Stop of a job that is idle"),
    "stop of held": (FAILED, None, "Stop of a job that is idle"),
    "stop of suspended": (FAILED, None, "Stop of a job that is idle"),
    "stop of removed": (FAILED, None, "Stop of a job that is idle"),
    "stop of completed": (FAILED, None, "Stop of a job that is idle"),
    "stop of gone": (FAILED, None, "Stop or terminate of a job that is gone"),
    "terminate of gone": (FAILED, None, "Stop or terminate of a job that is gone"),
    "terminate of removed": ("TardisError", None, "Terminate of a job that is Removed"),
    "Drained/Vacating": ("NotAvailable", "Draining", "A slot that is `Drained`"),
    "Claimed/Busy": ("NotAvailable", "Available", "A startd in another state"),
    "Unclaimed/Benchmarking": ("NotAvailable", "Available", "A startd in another"),
    "drained without an ad": ("NotAvailable", "Draining", "The drain of a drone"),
    "ratios without an ad": ((0, 0), (1, 0), "A drone without usable ratios"),
    "Missing": ((0, 0), (0.75, 0.75), "One ratio is undefined"),
    "Cpus > 0": ((0, 0), (0.75, 0.75), "One ratio is undefined"),
    '"many"': ((0, 0), (0.75, 0.75), "One ratio is undefined"),
    '"inf"': ((0.75, float("inf")), (0.75, 0.75), "One ratio is undefined"),
    "avail": ("NotAvailable", "Draining", "`options` that only"),
}  # fmt: skip


def compare(stock, ours):
    assert stock.keys() == ours.keys()
    for case in stock:
        if case in DIFFERENCES:
            assert (stock[case], ours[case]) == DIFFERENCES[case][:2], case
            assert documented(DIFFERENCES[case][2]), case
        else:
            assert stock[case] == ours[case], case


def test_jobs_in_every_state(pool, tardis, puppets, with_tools):
    states = ["idle", "running", "held", "suspended", "removed", "completed", "gone"]
    puppets.write(WAIT, "leave_in_queue = true")
    tardis.site["bulk_delay"] = 0.05

    def prepare(drone, state):
        job = drone.remote_resource_uuid
        if state in ("running", "suspended", "completed"):
            let_run(pool, job)
            await_status(pool, job)
        if state == "suspended":  # one that comes while the job is starting is lost
            wait_until(lambda: pool.run("condor_suspend", job, check=False).stderr, job)
            await_status(pool, job, SUSPENDED)
        elif state == "completed":
            puppets.end(drone.drone_uuid)
            await_status(pool, job, COMPLETED)
        elif state != "idle" and state != "running":
            pool.run("condor_hold" if state == "held" else "condor_rm", job)
        if state == "gone":
            pool.run("condor_rm", "-forcex", job)
            await_status(pool, job, None)

    def answers(adapter):
        tardis.use_adapters(adapter)
        drones = {state: tardis.deploy(f"{adapter}-{state}") for state in states}
        tardis.kill()
        for state, drone in drones.items():
            prepare(drone, state)
        agent, found = tardis.start().agent, {}
        for state, drone in drones.items():
            calls = {
                "status": agent.resource_status,
                "stop": agent.stop_resource,
                "terminate": agent.terminate_resource,
            }
            for name, call in calls.items():
                (reply,) = tardis.gather([call(drone)])
                if isinstance(reply, Exception):
                    reply = type(reply).__name__
                elif name == "status":
                    reply = reply.resource_status.name
                found[f"{name} of {state}"] = reply
        return found

    with with_tools(pool):
        stock = answers(STOCK)
    compare(stock, answers(OURS))


@pytest.fixture
def ask_both(new_pool, use, new_tardis, with_tools):
    """Loads these slot ads, and compares what ``question(tardis)`` gives for each"""
    overlay = use(new_pool("collector"))
    tardis = new_tardis(overlay.address)
    tardis.site["backend"] = "bindings"  # it finds no schedd, and needs no tools
    masters = ("condor_status", "-master", "-af", "Name")
    wait_until(lambda: overlay.run(*masters).stdout, "the ad that stock needs")

    def ask_both(ads, question):
        overlay.advertise(ads)
        wait_until(lambda: len(overlay.slots("Name")) == len(ads), "the ads")
        with with_tools(overlay):
            stock = question(tardis.use_adapters(STOCK))
        ours = question(tardis.use_adapters(STOCK, overlay=OURS))
        compare(stock, ours)
        return ours

    return ask_both


def status(tardis, drone):
    return tardis.call(tardis.batch.get_machine_status(drone)).name


def ratios(tardis, drone):
    calls = tardis.batch.get_utilisation, tardis.batch.get_allocation
    return tuple(round(tardis.call(call(drone)), 5) for call in calls)


def test_slots_in_every_state(ask_both):
    states = [
        *("Unclaimed/Idle", "Unclaimed/Benchmarking", "Claimed/Busy", "Owner/Idle"),
        *("Drained/Retiring", "Drained/Vacating", "Drained/Idle"),
    ]
    ads = {
        name: {"State": f'"{state}"', "Activity": f'"{activity}"'}
        for name in states
        for state, activity in [name.split("/")]
    }
    ads["by name"] = {"TardisDroneUuid": "undefined", "Machine": '"host.example"'}

    def question(tardis):
        found = {name: status(tardis, name) for name in [*states, "host", "unknown"]}
        found["ratios without an ad"] = ratios(tardis, "unknown")
        tardis.call(tardis.batch.drain_machine("unknown"))
        return found | {"drained without an ad": status(tardis, "unknown")}

    assert ask_both(ads, question)["host"] == "Available"


def test_ratios(ask_both):
    expressions = [
        *(
            "Cpus",
            "Cpus/TotalSlotCpus",
            "1.0/3",
            "1.5 - Cpus",
            "MY.Cpus / 8.0",
            "1e-7",
        ),
        *('"0.5"', "Text", 'strcat("0.", Cpus)', '" 1e-1 "', "Half", "cPuS * 0.1"),
        *(r'ifThenElse(regexp("^slot\d@", Name), 0.1, 0.2)', "Missing ?: 0.2"),
        *("Missing", "Cpus > 0", '"many"', '"inf"'),
    ]

    def question(tardis):
        found = {}
        for expression in expressions:
            tardis.overlay["ratios"]["second"] = expression
            tardis.restart()
            found[expression] = ratios(tardis, "d")
        return found

    ours = ask_both({"d": {"Text": '"0.25"', "Half": "Cpus / 2.0"}}, question)
    assert ours["Text"] == (0.25, 0.75)


def test_options(ask_both):
    spread = {
        **{name: {name: None} for name in ("avail", "wide", "expert", "debug")},
        "sort": {"sort": "Name"},
        "limit": {"limit": 10},
        "constraint": {"constraint": "'Cpus =!= 2'"},
        "constraint that excludes": {"constraint": "'Cpus =!= 1'"},
        "two constraints": {"const": "'Cpus =!= 1'", "constraint": "true"},
    }

    def question(tardis):
        found, pool = {}, tardis.overlay["options"]["pool"]
        for name, options in spread.items():
            tardis.overlay["options"] = {"pool": pool, **options}
            tardis.restart()
            found[name] = status(tardis, "d")
        tardis.overlay["options"] = {"pool": pool}
        return found

    ours = ask_both({"d": {"State": '"Drained"', "Activity": '"Retiring"'}}, question)
    assert (ours["wide"], ours["two constraints"]) == ("Draining", "NotAvailable")
