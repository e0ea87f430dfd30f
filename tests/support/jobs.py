"""Jobs that do what a test tells them, and tools that misbehave on cue"""

import os
import shlex

from tardis_resilient.testing.processes import wait_until
from tests.support.statuses import RUNNING


class Puppets:
    """A JDL whose jobs print a line each on stdout and stderr, and wait for ``end``"""

    def __init__(self, folder):
        self.folder, self.jdl = folder, folder / "drone.jdl"
        self.script = folder / "puppet.sh"
        self.script.write_text(
            "#!/bin/sh\n"
            'echo "hello from $TardisDroneUuid"\n'
            'echo "trouble in $TardisDroneUuid" >&2\n'
            f'order="{folder}/$TardisDroneUuid.order"\n'
            'until [ -e "$order" ]; do /bin/sleep 0.5; done\n'
            '. "$order"\n'
        )
        self.script.chmod(0o755)
        self.write()

    def write(self, *more):
        lines = (
            f"executable = {self.script}",
            f"initialdir = {self.folder}",
            "environment = ${Environment}",
            "output = $$(Cluster).$$(Process).out",
            "error = $$(Cluster).$$(Process).err",
            "request_cpus = ${Cores}",
            "request_memory = 16",
            "request_disk = 1024",
            *more,
        )
        self.jdl.write_text("".join(f"{line}\n" for line in lines))

    def end(self, drone, command="exit 0"):
        (draft := self.folder / "draft").write_text(f"{command}\n")
        draft.rename(self.folder / f"{drone}.order")


#: keeps a job idle until ``let_run``
WAIT = "requirements = false"


def let_run(pool, job_id):
    pool.run("condor_qedit", job_id, "Requirements", "true")
    pool.run("condor_reschedule")


def statuses(pool):
    """By job id"""
    ads = pool.jobs("ClusterId", "ProcId", "JobStatus")
    return {f"{ad['ClusterId']}.{ad['ProcId']}": ad["JobStatus"] for ad in ads}


def await_status(pool, job_id, status=RUNNING):
    """``None`` waits for the job to leave the queue"""
    wait_until(lambda: statuses(pool).get(job_id) == status, f"{job_id} to be {status}")


def starts(event_log):
    """How often its jobs have begun to run. ``NumJobStarts`` in the queue lags."""
    return event_log.read_text().count("Job executing")


def tags(pool):
    """The drone of each job in the queue, sorted"""
    ads = pool.jobs("TardisDroneUuid", "ClusterId")
    return sorted(ad.get("TardisDroneUuid", "untagged") for ad in ads)


class Wrappers:
    """Shell scripts in front of HTCondor's tools; ``$REAL`` is the tool itself"""

    def __init__(self, folder, programs):
        self.folder, self._programs = folder / "wrappers", programs
        self.folder.mkdir()

    def path(self, rest):
        return f"{self.folder}{os.pathsep}{rest}"

    def put(self, tool, script):
        real = shlex.quote(str(self._programs / tool))
        (draft := self.folder / "draft").write_text(
            f"#!/bin/sh\nREAL={real} HERE={self.folder}\n{script}\n"
        )
        draft.chmod(0o755)
        draft.rename(self.folder / tool)

    def remove(self, tool):
        self.put(tool, 'exec "$REAL" "$@"')

    def count(self, tool):
        """Gives a function that tells how often the tool has run since"""
        (log := self.folder / f"{tool}.calls").write_text("")
        self.put(tool, f'echo >>{log}; exec "$REAL" "$@"')
        return lambda: len(log.read_text())

    def gate(self, tool):
        """Make the tool wait; gives the files that say it does, and that open it"""
        waiting, opened = self.folder / "waiting", self.folder / "opened"
        self.put(
            tool,
            f"echo $$ >>{waiting}\n"
            f"until [ -e {opened} -o ! -d $HERE ]; do sleep 0.2; done\n"
            'exec "$REAL" "$@"',
        )
        return waiting, opened


def _block(name, *lines):
    """A setting of several lines, for a writer that knows only ``key = value``"""
    return {"\n".join([f"{name} @=end", *lines, "@end", "#"]): ""}


def router(htcondor):
    """Settings for a JobRouter that copies every job within its own schedd"""
    return {
        "DAEMON_LIST": "MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD JOB_ROUTER",
        "JOB_ROUTER": htcondor.libexec / "condor_job_router",
        "JOB_ROUTER_POLLING_PERIOD": 1,
        "JOB_ROUTER_ROUTE_NAMES": "All",
        **_block("JOB_ROUTER_ROUTE_All", "REQUIREMENTS true", "UNIVERSE vanilla"),
        # Only the copy runs.
        "START": "TARGET.RoutedFromJobId =!= undefined",
    }


def transform(*rules):
    """Settings for a schedd that applies these rules to each new job"""
    return {"JOB_TRANSFORM_NAMES": "Policy", **_block("JOB_TRANSFORM_Policy", *rules)}


def submit_requirement(expression, reason, warning=False):
    return {
        "SUBMIT_REQUIREMENT_NAMES": "Policy",
        "SUBMIT_REQUIREMENT_Policy": expression,
        "SUBMIT_REQUIREMENT_Policy_REASON": f'"{reason}"',
        "SUBMIT_REQUIREMENT_Policy_IS_WARNING": warning,
    }


def condor_c(htcondor, poll):
    """Settings for a schedd whose grid jobs get their status every ``poll`` seconds"""
    programs = htcondor.release_dir / "sbin"
    return {
        "CONDOR_GAHP": programs / "condor_c-gahp",
        "CONDOR_GAHP_WORKER": programs / "condor_c-gahp_worker_thread",
        "C_GAHP_LOG": "$(LOG)/CGAHPLog",
        "C_GAHP_WORKER_THREAD_LOG": "$(LOG)/CGAHPWorkerLog",
        "C_GAHP_CONTACT_SCHEDD_DELAY": 1,
        "GRIDMANAGER_CONTACT_SCHEDD_DELAY": 1,
        "GRIDMANAGER_JOB_PROBE_INTERVAL": poll,
        "CONDOR_JOB_POLL_INTERVAL": poll,
    }


def grid_lines(schedd, pool):
    """For a JDL whose jobs go on to that schedd"""
    return (
        "universe = grid",
        f"grid_resource = condor {schedd} {pool.address}",
        "+remote_JobUniverse = 5",
        "+remote_Requirements = true",
        '+remote_ShouldTransferFiles = "YES"',
        '+remote_WhenToTransferOutput = "ON_EXIT"',
    )
