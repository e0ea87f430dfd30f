"""Nothing outlives its time: the bindings' workers, and the test pools themselves"""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tardis_resilient import condor
from tardis_resilient.condor.interface import Scope
from tardis_resilient.failures import Failure
from tardis_resilient.settings import Access, OverlaySettings, ScheddAddress
from tardis_resilient.testing import processes
from tardis_resilient.testing.daemon import Daemon, tardis_config
from tardis_resilient.testing.processes import wait_until
from tests.support.loop import LoopThread

BINDINGS = Access("bindings", timeout=600)
with_bindings = pytest.mark.parametrize("backend", ["bindings"])


def workers(parent):
    return processes.children(parent, "worker.py")


@pytest.fixture
def thread(stack):
    thread = LoopThread()
    stack.callback(thread.close)
    return thread


@with_bindings
def test_hang_on_one_daemon_does_not_hold_up_another(pool, new_pool, thread):
    other = new_pool("collector")
    other.advertise({"d": {}})
    collectors = condor.connect_collectors(OverlaySettings(BINDINGS))
    with pool.frozen("collector"):
        hanging = thread.begin(collectors.survey(pool.address))
        assert "d" in thread.call(collectors.survey(other.address)).slots
        assert not hanging.done()
    assert "d" not in hanging.result().slots


@with_bindings
def test_worker_that_ends_is_replaced(pool, thread, monkeypatch, tmp_path):
    schedd = condor.connect_schedd(BINDINGS, ScheddAddress())
    (broken := tmp_path / "config").write_text("this is no setting\n")
    with monkeypatch.context() as patch:
        patch.setenv("CONDOR_CONFIG", str(broken))
        with pytest.raises(Failure, match=r"the bindings ended with 1: .*Line 1"):
            thread.call(schedd.queue(Scope(("A",))))
    for _ in range(2):
        assert thread.call(schedd.queue(Scope(("A",)))) == []
        (worker,) = workers(os.getpid())
        os.kill(worker, signal.SIGKILL)


@with_bindings
def test_worker_does_not_outlive_the_daemon(pool, puppets, tmp_path):
    config = tardis_config(puppets.jdl, None)
    config["Site"]["backend"] = "bindings"
    with pool.frozen("schedd"), Daemon(tmp_path, config, {}, 1) as cobald:
        (worker,) = wait_until(lambda: workers(cobald.pid), "a worker")
        wait_until(
            lambda: "htcondor2" in Path(f"/proc/{worker}/maps").read_text(), "its start"
        )
        os.kill(cobald.pid, signal.SIGKILL)
        # Left to itself, it would wait for the schedd for 20 s.
        wait_until(lambda: not processes.alive(worker), "the worker to end", limit=15)


@pytest.mark.once
def test_demo_cleans_up_after_ctrl_c(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    demo = subprocess.Popen(
        [sys.executable, "-m", "tardis_resilient.testing.demo"],
        env=os.environ | {"TMPDIR": str(scratch)},
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with demo:
        assert any("COBalD runs" in line for line in demo.stdout)
        family = processes.family(demo.pid)
        assert len(family) > 10
        demo.send_signal(signal.SIGINT)
    assert not any(map(processes.alive, family))
    assert not list(scratch.iterdir())
