"""Ask a schedd of the overlay on which slots its jobs run.

We go by its address, and have it tell its own ad as a collector would. So this works
while the collectors are down, or have restarted and lack that ad.
"""

import re

from ..core.payload.running_jobs import RunningJobs
from ..failures import Failure, Refused
from ..telemetry import metrics
from ..wording import excerpt
from .transport import Transport

#: running, transferring output or suspended; also if the schedd has lost touch with it
_ON_A_SLOT = "JobStatus==2||JobStatus==6||JobStatus==7"
#: the last is a list, for the parallel universe
_PLACE = ("RemoteHost", "StartdIpAddr", "RemoteHosts")
#: ``condor_q`` pastes an address into a constraint
_ADDRESS = re.compile(r'<[^\s"\\<>,]+>')
#: what HTCondor says if the schedd does not tell its ad
_BLAMES_A_COLLECTOR = re.compile(
    r" ?Error: Couldn't contact the condor_c.*|Failed communication with collector\. ?"
)


async def running_jobs(transport: Transport, schedd: str, address: str) -> RunningJobs:
    payloads = RunningJobs()
    with metrics.command("witness", schedd):
        if not _ADDRESS.fullmatch(address):
            raise Refused(f"its ad has the address {excerpt(repr(address))}")
        try:
            async for rows in transport.queue_at(address, _ON_A_SLOT, _PLACE):
                for row in rows:
                    host, startd, hosts = (v if type(v) is str else "" for v in row)
                    payloads.add(host, startd)
                    for other in filter(None, hosts.split(",")):
                        payloads.add(other)
        except Failure as failure:
            told = _BLAMES_A_COLLECTOR.sub("", str(failure)) or "it gave no answer"
            raise type(failure)(told, failure.remedy) from failure
    return payloads
