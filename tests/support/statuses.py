"""Short names for the values of ``JobStatus``"""

from tardis_resilient.core.model.ads import JobStatus

_, IDLE, RUNNING, REMOVED, COMPLETED, HELD, TRANSFERRING, SUSPENDED = JobStatus
#: Newer versions of HTCondor have these before a job runs. We do not know them.
BLOCKED, PREPARING = 9, 10
