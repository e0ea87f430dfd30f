"""A configuration that does not fit the drones of the registry"""

import pytest

from tardis_resilient.testing.processes import wait_until
from tests.support import cli
from tests.support.jobs import WAIT, statuses, tags
from tests.support.tardis import metric


@pytest.fixture
def tardis(tardis, puppets):
    """With a second machine type, and jobs that stay idle"""
    puppets.write(WAIT)
    for key in ("MachineTypeConfiguration", "MachineMetaData"):
        tardis.site[key]["large"] = dict(tardis.site[key]["small"])
    tardis.site["MachineTypes"].append("large")
    tardis.site["orphans"] = "remove"
    return tardis


def test_machine_type_is_dropped_and_the_queue_is_lost(pool, tardis, caplog):
    dropped = tardis.start().launch(7, "Booting", machine_type="large")
    tardis.site["MachineTypes"].remove("large")
    tardis.kill()
    pool.lose_queue()
    tardis.start().stay("Booting", *(new := tardis.launch(2, "Booting")))
    assert statuses(pool).keys() == {"1.0", "1.1"}
    file = cli.save(tardis)
    rows = cli.report("status", file)["drones"]
    assert {row["uuid"]: row["problem"] for row in rows} == (
        dict.fromkeys(dropped, "unmanaged") | dict.fromkeys(new)
    )
    for told in (
        tardis.logged(caplog, "Nothing manages"),
        cli.run("check", file),
        cli.run("check", "--offline", file),
    ):
        assert "no machine type large at Site" in told
        assert all(drone in told for drone in dropped)


def test_machine_type_is_listed_twice(pool, tardis, caplog):
    tardis.site["MachineTypes"].append("small")
    drones = tardis.start().launch(1, "Booting", machine_type="large")
    tardis.stay("Booting", *(drones := drones + tardis.launch(1, "Booting")), steps=5)
    assert metric("orphans", site="Site") == 0
    assert (tags(pool), "Orphans" in caplog.text) == (sorted(drones), False)
    assert "small is listed 2 times" in cli.run("check", cli.save(tardis))


def test_schedds_of_one_name_in_two_pools(new_pool, tardis):
    name, pools = "schedd@127.0.0.1", []
    for machine_type in tardis.site["MachineTypeConfiguration"].values():
        pools.append(pool := new_pool("collector schedd", {"SCHEDD_NAME": name}))
        wait_until(lambda: pool.run("condor_status", "-schedd").stdout, "its ad")
        machine_type["SubmitOptions"] = {"name": name, "pool": pool.address}
    other = f"{name} ({pools[1].address})"
    tardis.start().launch(1, "Booting")
    assert [s["name"] for s in cli.report("status", cli.save(tardis))["schedds"]] == [
        name,
        other,
    ]
    with pools[0].down("schedd"):
        tardis.until(lambda: metric("answer_age_seconds", target=name) > 8, "its age")
        tardis.until(
            lambda: metric("answer_age_seconds", target=other) < 3, "an answer"
        )
