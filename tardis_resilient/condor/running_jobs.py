"""Ask an overlay schedd on which slots its jobs run.

We contact the schedd by its address, and fetch its ad from the schedd itself. So the
query also works while the collectors are down, or have restarted and lack that ad.
"""

import re

from ..core.payload.running_jobs import DEFAULT_LEASE, RunningJobs
from ..failures import Failure, Refused
from ..telemetry import metrics
from ..wording import excerpt
from .transport import Transport

#: Selects the jobs that are running, transferring output or suspended. A job also keeps
#: such a status while the schedd has lost contact with its slot.
_ON_A_SLOT = "JobStatus==2||JobStatus==6||JobStatus==7"
#: ``RemoteHosts`` lists the slots of a job of the parallel universe, with commas.
_COLUMNS = ("RemoteHost", "StartdIpAddr", "RemoteHosts", "JobLeaseDuration")
#: ``condor_q`` pastes the address into a constraint, so we accept only a plain address.
_ADDRESS = re.compile(r'<[^\s"\\<>,]+>')
#: HTCondor says this if the schedd does not send its ad. No collector is involved, so
#: we remove these words from the error.
_BLAMES_A_COLLECTOR = re.compile(
    r" ?Error: Couldn't contact the condor_c.*|Failed communication with collector\. ?"
)


async def running_jobs(transport: Transport, schedd: str, address: str) -> RunningJobs:
    """Return the running jobs of the schedd with this name and address."""
    payloads = RunningJobs()
    with metrics.command("witness", schedd):
        if not _ADDRESS.fullmatch(address):
            raise Refused(f"its ad has the address {excerpt(repr(address))}")
        try:
            async for rows in transport.queue_at(address, _ON_A_SLOT, _COLUMNS):
                for *texts, lease in rows:
                    host, startd, hosts = (v if type(v) is str else "" for v in texts)
                    lease = lease if type(lease) is int else DEFAULT_LEASE
                    payloads.add(host, startd, lease)
                    for other in filter(None, hosts.split(",")):
                        payloads.add(other, lease=lease)
        except Failure as failure:
            message = _BLAMES_A_COLLECTOR.sub("", str(failure)) or "it gave no answer"
            raise type(failure)(message, failure.remedy) from failure
    return payloads
