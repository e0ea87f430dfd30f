"""In the real daemon with our pool factory, the demand goes where drones can run."""

import re
from collections import Counter

import pytest

from tardis_resilient.host.states import AVAILABLE
from tardis_resilient.testing.daemon import (
    MACHINE_TYPE,
    OUR_FACTORY,
    SITE,
    Daemon,
    tardis_config,
)
from tests.support import cli
from tests.support.daemon import (
    HURRY,
    add_site,
    available,
    heartbeats,
    hurried,
    launch,
    until,
)
from tests.support.jobs import WAIT, submit_requirement, tags
from tests.support.statuses import RUNNING

pytestmark = pytest.mark.once

RETIRING = {"State": '"Drained"', "Activity": '"Retiring"', "NumDynamicSlots": 1}
FOLLOW_THE_FILE = """
from cobald.controller.linear import LinearController

def regulate(controller, _):
    with open("demand") as file:
        controller.target.target.demand = float(file.read())

LinearController.regulate = regulate
"""


def running(pool):
    """Count the running jobs of each site."""
    ads = pool.jobs("TardisSite", where=f"JobStatus == {RUNNING}")
    return Counter(ad["TardisSite"] for ad in ads)


def write(file, text):
    (draft := file.with_name("draft")).write_text(text)
    draft.replace(file)


def with_demand_from_a_file(folder, config, demand):
    write(folder / "demand", str(demand))
    prelude = HURRY + FOLLOW_THE_FILE
    return Daemon(folder, config, {}, 0, prelude=prelude, factory=OUR_FACTORY)


@pytest.mark.settings(**submit_requirement("Refuse =!= true", "not from you"))
def test_each_closed_pool_leaves_its_share_and_opens_again(
    pool, new_pool, puppets, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    far = new_pool("collector schedd", {"SCHEDD_NAME": "far@localhost"})
    config, good = tardis_config(puppets.jdl, None), puppets.jdl.read_text()
    config[SITE]["backoff"] = {"after": 1, "initial": 3, "maximum": 3, "lifetime": 3}
    #: by site: a further line of its JDL, and words of the reason in the log
    faults = {
        "Paused": ("", "paused its submits"),
        "Dark": ("", "no usable answer"),
        "Typo": ("", "JDL cannot be used"),
        "Refused": ("+Refuse = true", "submits fail"),
        "Broken": ("executable = /bin/false", "backoff"),
        "Clogged": (WAIT, "grace.start"),
    }
    for name, (line, _) in faults.items():
        add_site(config, name)
        write(jdl := tmp_path / f"{name}.jdl", f"{good}{line}\n")
        config[name]["MachineTypeConfiguration"][MACHINE_TYPE]["jdl"] = str(jdl)
    # On a busy machine, a job can take several seconds to fail.
    config["Broken"]["backoff"]["lifetime"] = 15
    config["Clogged"]["grace"] = {"start": 8}
    config["Dark"]["grace"] = {"absence": 1}
    dark = config["Dark"]["MachineTypeConfiguration"][MACHINE_TYPE]
    dark["SubmitOptions"] = {"name": "far@localhost", "pool": far.address}
    cobald = with_demand_from_a_file(tmp_path, config, 0)
    cli.run("pause", cobald.file, "submits", "--site", "Paused", "--for", "1h")

    def told(words):
        return sorted(re.findall(rf"The pool small at (\w+) {words}", cobald.log))

    def at_the_open_site():
        states = cobald.states().items()
        drones = [d for d, state in states if state == AVAILABLE and "site-" in d]
        return len(drones) == 8 and sorted(drones)

    with cobald:
        with far.down("schedd"):
            until(cobald, lambda: "Cannot query the schedd" in cobald.log, "its start")
            write(tmp_path / "Typo.jdl", f"{good}+Size = ${{Sise}}\n")
            write(tmp_path / "demand", "8")
            until(cobald, lambda: told("is closed") == sorted(faults), "the closures")
            drones = until(cobald, at_the_open_site, "the whole demand")
            assert running(pool)[SITE] == 8
            for name, (_, words) in faults.items():
                assert told(f".*{words}") == [name]
        assert "paused-" not in cobald.log
        for name in faults:
            write(tmp_path / f"{name}.jdl", good)
        cli.run("resume", cobald.file)
        until(cobald, lambda: told("is open again") == sorted(faults), "the openings")
        assert available(cobald, 8) == drones
    assert not re.search(r"'site-\w+'.* in DrainState", cobald.log)


@pytest.mark.shares_pool
def test_share_beyond_a_quota_goes_to_the_other_site(pool, puppets, tmp_path):
    config = tardis_config(puppets.jdl, None)
    add_site(config, "Small", quota=2)
    with hurried(tmp_path, config, 8) as cobald:
        available(cobald, 8)
        assert running(pool) == {SITE: 6, "Small": 2}


@pytest.mark.shares_pool
def test_retired_site_orders_nothing_and_the_other_takes_over(
    pool, puppets, tmp_path, monkeypatch
):
    """We follow the steps of the runbook. The old site's payloads run on meanwhile."""
    monkeypatch.chdir(tmp_path)
    config = tardis_config(puppets.jdl, pool.address)
    add_site(config, "Old")
    with hurried(tmp_path, config, 4) as cobald:
        old = [drone for drone in launch(cobald, pool, 4) if drone.startswith("old-")]
        cli.run("pause", cobald.file, "submits", "--site", "Old", "--for", "7d")
        until(cobald, lambda: "Pause of submits" in cobald.log, "the pause")
        pool.advertise(dict.fromkeys(old, RETIRING))  # These ads have no real startds.
        cli.run("drain", cobald.file, "--site", "Old", "--yes")
        until(cobald, lambda: running(pool) == {SITE: 4, "Old": 2}, "the takeover")
    assert {*re.findall(r"old-[0-9a-f]{10}", cobald.log)} == {*old}


@pytest.mark.shares_pool
def test_draining_drones_count_against_the_quota(pool, puppets, tmp_path):
    config = tardis_config(puppets.jdl, pool.address)
    config["Sites"][0]["quota"] = 3

    def steps():
        return cobald.log.count("demand = ")

    with with_demand_from_a_file(tmp_path, config, 3) as cobald:
        ending, *draining = drones = launch(cobald, pool, 3)
        write(tmp_path / "demand", "0")
        until(cobald, lambda: AVAILABLE not in cobald.states().values(), "the drains")
        pool.advertise(dict.fromkeys(drones, RETIRING))
        write(tmp_path / "demand", "3")
        enough = steps() + 5
        until(cobald, lambda: steps() >= enough, "further steps")
        assert tags(pool) == drones
        pool.advertise({ending: {"State": '"Drained"'}})
        (_,) = until(cobald, lambda: {*tags(pool)} - {*drones}, "a new job")
        assert {*tags(pool)} & {*drones} == {*draining}


@pytest.mark.shares_pool
def test_absurd_ratio_ends_nothing(pool, puppets, tmp_path):
    with hurried(tmp_path, tardis_config(puppets.jdl, pool.address), 2) as cobald:
        odd, _ = drones = launch(cobald, pool, 2)
        pool.advertise({odd: {"TotalSlotCpus": 1, "Cpus": "-1e305"}})
        heartbeats(cobald, odd, 8)
        assert available(cobald, 2) == drones
    assert "Traceback" not in cobald.log
