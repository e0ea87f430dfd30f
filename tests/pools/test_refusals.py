"""A submit that is refused leaves no doubt, and what HTCondor says is in the log"""

import pytest

from tests.support.jobs import WAIT, submit_requirement, tags

from . import on_every_path

#: a line of the JDL, and what HTCondor says to it
REFUSED = {
    "+Forbidden = true": "no such jobs here",
    "universe = grid": "grid_resource",
    "universe = parallel-ish": "universe",
    "request_memory = (": "Parse error",
    "executable = /no/such/file": "/no/such/file",
    "initialdir = /no/such/folder": "/no/such/folder",
    'arguments = "open': "Unterminated double-quote",
    "x509userproxy = /no/such/proxy": "proxy",
    "use_oauth_services = box": "credd",
    "if this is no condition": "parse",
}

pytestmark = pytest.mark.by_version


@pytest.fixture
def site(new_pool, use, new_tardis):
    def site(settings=None):
        pool = use(new_pool("collector schedd", settings))
        tardis = new_tardis()
        tardis.site["grace"] = {"absence": "1h"}
        return pool, tardis

    return site


@on_every_path
def test_refused_drone_is_down_at_once(site, puppets, caplog):
    policy = submit_requirement("Forbidden =!= true", "no such jobs here")
    pool, tardis = site(policy)
    for line, reason in REFUSED.items():
        puppets.write(*(f"unused_{n} = makes a warning" for n in range(20)), line)
        caplog.clear()
        tardis.restart()
        (drone,) = tardis.order(1)
        tardis.until(lambda: tardis.steps[drone] > 1, "the deploy")  # noqa: B023
        assert tardis.trails[drone] == ["Request", "Down"], line
        assert reason in tardis.logged(caplog, "Cannot submit")
        assert "Missing from the queue" not in caplog.text
    assert not pool.jobs()


@pytest.mark.parametrize("backend", ["tools", "ssh"])
def test_option_that_the_tool_does_not_know(site, caplog):
    _, tardis = site()
    tardis.submit_options(nonsense=None)
    (drone,) = tardis.start().launch(1, "Down")
    assert tardis.trails[drone] == ["Request", "Down"]
    assert "Usage: condor_submit" in caplog.text


@pytest.mark.parametrize(
    "said",
    ["ERROR: Failed to commit job submission into the queue.", "ERROR: link lost"],
)
def test_job_that_is_there_is_adopted_whatever_was_said(site, wrappers, said):
    pool, tardis = site()
    wrappers.put("condor_submit", f'"$REAL" "$@" >/dev/null; echo {said} >&2; exit 1')
    (drone,) = tardis.start().launch(1, "Booting")
    assert (tardis.job_id(drone), tags(pool)) == ("1.0", [drone])


def test_commit_without_an_answer_leaves_the_doubt(site, wrappers):
    _, tardis = site()
    said = "ERROR: Failed to commit job submission into the queue."
    wrappers.put("condor_submit", f"echo {said} >&2; exit 1")
    (drone,) = tardis.start().launch(1, "Booting")
    assert tardis.job_id(drone) is None


@on_every_path
def test_error_after_the_commit_is_logged(site, puppets, caplog):
    pool, tardis = site()
    puppets.write("transfer_input_files = /no/such/input")
    tardis.submit_options(spool=None)
    (drone,) = tardis.start().order(1)
    told = tardis.logged(caplog, "The jobs 1.0 of Site were queued, but")
    assert "/no/such/input" in told
    tardis.until(lambda: tardis.job_id(drone) == "1.0", "its job id")
    tardis.cancel(drone)
    tardis.reach("Down", drone)
    assert not pool.jobs()


@on_every_path
def test_warning_of_the_schedd_is_logged_once(site, puppets, caplog):
    _, tardis = site(submit_requirement("false", "ask for less", warning=True))
    puppets.write(WAIT)
    tardis.start()
    for _ in range(2):
        tardis.launch(1, "Booting")
    assert caplog.text.count("ask for less") == 1
