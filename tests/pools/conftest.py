import logging
import os
import shutil
from contextlib import ExitStack, contextmanager

import pytest
from tardis.utilities.executors.sshexecutor import SSHExecutor

from tardis_resilient.testing import installation
from tardis_resilient.testing.daemon import SITE, tardis_config
from tardis_resilient.testing.pool import Pool
from tardis_resilient.testing.processes import wait_until
from tests.support.jobs import Puppets, Wrappers
from tests.support.loop import LoopThread
from tests.support.ssh import Server
from tests.support.tardis import Tardis


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def new_pool(stack):
    return lambda *args, **options: stack.enter_context(Pool(*args, **options))


@pytest.fixture
def backend():
    """Tests that hold for both back ends parametrise this"""
    return "tools"


@pytest.fixture
def wrappers(tmp_path):
    return Wrappers(tmp_path, installation.find().programs)


@pytest.fixture
def access(backend):
    """The keys of an adapter's section that say how it reaches the pool in use"""
    return {"backend": "tools" if backend == "ssh" else backend}


@pytest.fixture
def new_sshd(wrappers, stack, tmp_path, monkeypatch):
    """The only way to the pool from now on"""

    def new_sshd(pool):
        path = wrappers.path(pool.environment["PATH"])
        server = Server(tmp_path, pool.environment | {"PATH": path})
        stack.callback(server.close)
        monkeypatch.setenv("CONDOR_CONFIG", "ONLY_ENV")
        monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
        return server

    return new_sshd


@pytest.fixture
def use(backend, access, new_sshd, wrappers, monkeypatch):
    """Point this process, and with it the adapters, at a pool"""

    def use(pool):
        if backend == "ssh":
            access["executor"] = SSHExecutor(**new_sshd(pool).parameters)
            return pool
        path = wrappers.path(pool.environment["PATH"])
        if backend == "bindings":
            if not (path := pool.folder / "no-condor").exists():
                path.mkdir()
                for tool in ("stat", "od"):
                    (path / tool).symlink_to(shutil.which(tool, path=os.defpath))
            if pool.htcondor.version.startswith("23."):
                monkeypatch.setenv("_CONDOR_SEC_FS_ENFORCE_CHANNEL_BINDING", "false")
        monkeypatch.setenv("PATH", str(path))
        monkeypatch.setenv("CONDOR_CONFIG", str(pool.config))
        return pool

    return use


@pytest.fixture
def with_tools(monkeypatch):
    """A context in which stock finds the tools, whichever back end is in use"""

    @contextmanager
    def with_tools(pool):
        with monkeypatch.context() as patch:
            patch.setenv("PATH", pool.environment["PATH"])
            yield

    return with_tools


@pytest.fixture(scope="session")
def shared_pool():
    """A pool for many tests

    Its cluster ids start at 100. A test that expects job 1.0 therefore always fails,
    and not only when another test has used the pool before.
    """
    with Pool(settings={"SCHEDD_CLUSTER_INITIAL_VALUE": 100}) as pool:
        yield pool


def _empty(pool):
    """Take out what a test has left in the pool"""

    def is_empty():
        pool.run("condor_rm", "-all", check=False)
        pool.run("condor_rm", "-all", "-forcex", check=False)
        return not pool.jobs("ClusterId")

    wait_until(is_empty, "an empty queue")
    ads = pool.slots("TardisDroneUuid", "Name")
    if drones := [ad["TardisDroneUuid"] for ad in ads if "TardisDroneUuid" in ad]:
        pool.withdraw(*drones)


@pytest.fixture
def pool(request, stack, new_pool, use):
    """A site; the marker ``settings`` adds to its configuration"""
    if request.node.get_closest_marker("shares_pool"):
        stack.callback(_empty, pool := request.getfixturevalue("shared_pool"))
        return use(pool)
    marker = request.node.get_closest_marker("settings")
    return use(new_pool(settings=marker and marker.kwargs))


@pytest.fixture
def puppets(tmp_path):
    return Puppets(tmp_path)


@pytest.fixture
def new_tardis(stack, access, puppets, tmp_path, monkeypatch, caplog):
    """Without the address of an overlay, it has a fake batch system"""
    caplog.set_level(logging.INFO, "cobald.runtime.tardis.resilient")
    monkeypatch.chdir(tmp_path)

    def new_tardis(overlay=None, jdl=puppets.jdl):
        config = tardis_config(jdl, overlay)
        config["Plugins"] = {"SqliteRegistry": {"db_file": str(tmp_path / "drones.db")}}
        config[SITE] |= {**access, "bulk_delay": 0.3}
        if overlay:
            config["BatchSystem"] |= access
        tardis = Tardis(config)
        stack.callback(tardis.kill)
        return tardis

    yield new_tardis
    assert not [record for record in caplog.get_records("call") if record.exc_info]


@pytest.fixture
def tardis(pool, new_tardis):
    return new_tardis()


@pytest.fixture
def sshd(pool, new_sshd):
    return new_sshd(pool)


@pytest.fixture
def thread(stack):
    thread = LoopThread()
    stack.callback(thread.close)
    return thread
