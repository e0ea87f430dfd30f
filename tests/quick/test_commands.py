"""Real processes, but no HTCondor"""

import asyncio
import errno
import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest
from tardis.utilities.executors.shellexecutor import ShellExecutor

from tardis_resilient.condor.schedd import RealSchedd
from tardis_resilient.condor.transport.commands import Result, Runner
from tardis_resilient.condor.transport.tools import Tools
from tardis_resilient.core.model.ads import Action, Job
from tardis_resilient.failures import Failure, Refused, Timeout
from tardis_resilient.pacing import spawn
from tardis_resilient.settings import ScheddAddress
from tardis_resilient.testing.processes import alive, children, wait_until
from tests.support.statuses import IDLE


class OtherExecutor(ShellExecutor):
    """We stand in for TARDIS's own, but not for this one"""


executors = pytest.mark.parametrize(
    "executor", [None, ShellExecutor(), OtherExecutor()]
)


@executors
def test_arguments_stay_text(executor):
    text = "a 'b' \"c\" $(exit 1) `d` ; * \\"
    result = asyncio.run(Runner(executor, 60).run(["printf", "%s", text]))
    assert result.output() == text


@executors
@pytest.mark.parametrize("code", [1, 255])
def test_every_exit_code_but_0_is_a_failure(executor, code):
    result = asyncio.run(Runner(executor, 60).run(["sh", "-c", f"exit {code}"]))
    with pytest.raises(Failure, match=f"exited with {code}"):
        result.output()


def test_command_that_times_out_ends_with_its_children(tmp_path):
    script = f"sleep 600 & echo $$ $! >{tmp_path}/pids; wait"

    async def time_out():
        loop = asyncio.get_running_loop()
        call = asyncio.ensure_future(
            Runner(ShellExecutor(), 600).run(["sh", "-c", script])
        )
        while not (file := tmp_path / "pids").exists() or not file.read_text():
            await asyncio.sleep(0.01)
        later, loop.time = loop.time, lambda: later() + 600
        with pytest.raises(Timeout):
            await call
        await asyncio.sleep(0)
        pids = [*map(int, file.read_text().split())]
        await asyncio.to_thread(wait_until, lambda: not any(map(alive, pids)), "ends")

    asyncio.run(time_out())


def test_command_that_is_cancelled_as_it_starts_ends_with_its_children(
    tmp_path, monkeypatch
):
    file, create = tmp_path / "pids", asyncio.create_subprocess_exec
    script = f"sleep 60 & echo $$ $! >{file}; wait"

    async def cancel():
        async def start_slowly(*argv, **options):
            process = await create(*argv, **options)
            wait_until(lambda: file.exists() and file.read_text(), "its child")
            call.cancel()
            for _ in range(10):
                await asyncio.sleep(0)
            return process

        monkeypatch.setattr(asyncio, "create_subprocess_exec", start_slowly)
        call = asyncio.ensure_future(Runner(None, 600).run(["sh", "-c", script]))
        await asyncio.wait([call])
        pids = [*map(int, file.read_text().split())]
        await asyncio.to_thread(
            wait_until, lambda: not any(map(alive, pids)), "ends", 20
        )

    asyncio.run(cancel())


def test_what_a_finished_command_leaves_in_the_background_goes_on(tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    script = f"(timeout --foreground 60 cat {gate} >{tmp_path}/seen) >/dev/null 2>&1 &"
    asyncio.run(Runner(None, 60).run(["sh", "-c", script]))
    with open(gate, "r+b", buffering=0) as pipe:
        pipe.write(b"x")
        wait_until(
            lambda: (f := tmp_path / "seen").exists() and f.read_text(), "it", 30
        )


@pytest.mark.timeout(60)
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("turns", range(1, 14))
def test_daemon_can_end_at_any_moment_of_a_commands_start(turns):
    async def daemon():
        spawn(Runner(None, 600).run(["sleep", "600"]))
        for _ in range(turns):
            await asyncio.sleep(0)

    asyncio.run(daemon())
    wait_until(lambda: not children(os.getpid(), "sleep"), "the command to end", 30)
    gc.collect()  # A transport that is still open would complain of the closed loop.


def test_start_of_a_process_is_tried_again(monkeypatch):
    errors, real = [errno.EAGAIN], asyncio.create_subprocess_exec

    def start(*argv, **options):
        if errors:
            raise OSError(errors.pop(), "try again")
        return real(*argv, **options)

    monkeypatch.setattr(asyncio, "create_subprocess_exec", start)
    assert asyncio.run(Runner(None, 60).run(["echo", "x"])).output() == "x\n"
    with pytest.raises(Refused, match="cannot start no-such-tool"):
        asyncio.run(Runner(None, 60).run(["no-such-tool"]))


def test_kernel_takes_the_command_lines_for_20000_jobs():
    class Echo(Runner):
        jobs = 0

        async def run(self, argv, stdin=None, daemon=None):
            assert (await super().run(["true", *argv])).code == 0
            count = argv[-1].count("/site-")
            self.jobs += count
            return Result("", 0, "ActionResult = 1\n" + "job_1_0 = 1\n" * count, "")

    runner = Echo(None, 60)
    jobs = [Job(f"{n * 7}.0", IDLE, f"site-{'ü' * 20}{n}") for n in range(1, 20_001)]
    schedd = RealSchedd(Tools(runner), ScheddAddress(), runner)
    assert asyncio.run(schedd.act(Action.REMOVE, jobs)) == []
    assert runner.jobs == len(jobs)


def test_entry_points_import_nothing_heavy():
    script = "import sys, tardis_resilient.tag; print(*sys.modules)"
    root = Path(__file__).parents[2]
    modules = subprocess.check_output(
        [sys.executable, "-c", script], cwd=root, text=True
    )
    assert not {"tardis", "asyncssh", "htcondor2", "classad2"} & {*modules.split()}
