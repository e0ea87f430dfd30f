"""Short names for the values of ``JobStatus``"""

from tardis_resilient.core.model.ads import JobStatus

_, IDLE, RUNNING, REMOVED, COMPLETED, HELD, TRANSFERRING, SUSPENDED = JobStatus
