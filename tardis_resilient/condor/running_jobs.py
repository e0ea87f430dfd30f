"""Ask an overlay schedd on which slots its jobs run.

We contact the schedd by its address, and fetch its ad from the schedd itself. So the
query also works while the collectors are down, or have restarted and lack that ad.
"""

from ..core.payload.running_jobs import DEFAULT_LEASE, RunningJobs
from ..telemetry import metrics
from .transport import Transport

#: Selects the jobs that are running, transferring output or suspended. A job also keeps
#: such a status while the schedd has lost contact with its slot.
_ON_A_SLOT = "JobStatus==2||JobStatus==6||JobStatus==7"
#: ``RemoteHosts`` lists the slots of a job of the parallel universe, with commas.
_COLUMNS = ("RemoteHost", "StartdIpAddr", "RemoteHosts", "JobLeaseDuration")


async def running_jobs(transport: Transport, schedd: str, address: str) -> RunningJobs:
    """Return the running jobs of the schedd with this name and address."""
    payloads = RunningJobs()
    with metrics.command("witness", schedd):
        async for rows in transport.queue_at(schedd, address, _ON_A_SLOT, _COLUMNS):
            for *texts, lease in rows:
                host, startd, hosts = (v if type(v) is str else "" for v in texts)
                lease = lease if type(lease) is int else DEFAULT_LEASE
                payloads.add(host, startd, lease)
                for other in filter(None, hosts.split(",")):
                    payloads.add(other, lease=lease)
    return payloads
