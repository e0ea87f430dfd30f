"""Our implementation of TARDIS's interface for sites."""

from tardis.exceptions.tardisexceptions import (
    TardisQuotaExceeded,
    TardisResourceStatusUpdateFailed,
)
from tardis.interfaces.siteadapter import ResourceStatus
from tardis.utilities.attributedict import AttributeDict

from ..closure import Closure
from ..core.model.ads import parse_job_id
from ..core.model.drone import DroneJob, KnownDrone, SiteStatus
from ..failures import OverQuota
from ..host import configuration
from ..host.registry import Clocks
from ..host.site_adapter import NamedSiteAdapter
from ..pacing import as_failure
from ..settings import SettingsError, site_settings
from .shared_runtime import runtime_for

_STATUSES = {
    SiteStatus.BOOTING: ResourceStatus.Booting,
    SiteStatus.RUNNING: ResourceStatus.Running,
    SiteStatus.STOPPED: ResourceStatus.Stopped,
    SiteStatus.ERROR: ResourceStatus.Error,
    SiteStatus.DELETED: ResourceStatus.Deleted,
}


class _Survivable:
    """Turns every error into one of the two exceptions that TARDIS survives.

    Each call from TARDIS passes through here twice. So this is a class. Unlike a
    ``contextmanager``, it allocates no object for a call.
    """

    @staticmethod
    def __enter__() -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, _trace: object) -> None:
        if error is None:
            return
        if isinstance(error, OverQuota):
            raise TardisQuotaExceeded(str(error)) from error
        if isinstance(error, Exception) and not isinstance(
            error, TardisQuotaExceeded | TardisResourceStatusUpdateFailed
        ):
            failure = as_failure(error)
            raise TardisResourceStatusUpdateFailed(str(failure)) from error


class ResilientHTCondorAdapter(NamedSiteAdapter):
    """The class behind ``adapter: ResilientHTCondor`` under ``Sites``."""

    def __init__(self, machine_type: str, site_name: str):
        super().__init__(machine_type, site_name)
        config = configuration.sections(site_name)
        settings = site_settings(config, site_name)
        if machine_type not in settings.machine_types:
            raise SettingsError(f"{site_name}.MachineTypes: lacks {machine_type!r}")
        runtime = runtime_for((site_name, machine_type), config)
        self._site = runtime.add_machine_type(settings, machine_type)
        self._tracker = self._site.tracker
        self._survivable = _Survivable()

    def _job(self, drone: AttributeDict, *, deployed: bool = True) -> DroneJob | None:
        """Return the drone's job, or None if we have told TARDIS that it is Deleted."""
        if "resource_status" not in drone:
            # A restored drone lacks this key, and TARDIS's Prometheus plugin needs it.
            drone["resource_status"] = ResourceStatus.Booting
        uuid = drone["drone_uuid"]
        if (job := self._tracker.jobs.get(uuid)) is not None:
            return job
        if deployed and uuid in self._tracker.unwanted.watched:
            return None
        clocks = Clocks()
        return self._site.introduce(
            KnownDrone(
                uuid,
                self.site_name,
                self.machine_type,
                job_id=parse_job_id(drone.get("remote_resource_uuid")),
                created=clocks.convert(drone.get("created")),
                updated=clocks.convert(drone.get("updated")),
                deployed=deployed,
            )
        )

    def closure(self) -> Closure | None:
        """Tell our pool factory why no drone can be submitted, or None if one can."""
        try:
            return self._site.submitters[self.machine_type].closure()
        except Exception as error:
            as_failure(error)
            return None

    async def deploy_resource(
        self, resource_attributes: AttributeDict
    ) -> AttributeDict:
        """Find the drone's job, or submit one.

        TARDIS forgets a drone whose deploy raises. So this raises only if the core has
        ended the drone. After any other error, the drone may have a job. It then goes
        on without a job id, and ``resource_status`` finds out.
        """
        submitter, job, job_id = self._site.submitters[self.machine_type], None, None
        with self._survivable:
            submitter.units = (
                resource_attributes.obs_machine_meta_data_translation_mapping
            )
            try:
                job = self._job(resource_attributes, deployed=False)
                assert job is not None
                job_id = await submitter.deploy(job)
            except Exception as error:
                if job is not None and job.forgotten:
                    raise
                as_failure(error)
        return AttributeDict(remote_resource_uuid=job_id)

    async def resource_status(
        self, resource_attributes: AttributeDict
    ) -> AttributeDict:
        """Return the job's status. This runs for each drone at each heartbeat."""
        with self._survivable:
            if (job := self._job(resource_attributes)) is None:
                return AttributeDict(resource_status=ResourceStatus.Deleted)
            if self._site.refresher.is_due():
                await self._site.refresher.refresh()
            status, job_id = job.reported, job.id
            if status is None or not self._tracker.is_steady(job):
                status, job_id = await self._site.status(job)
            reply = AttributeDict(resource_status=_STATUSES[status])
            if job_id is not None:
                reply["remote_resource_uuid"] = job_id
            return reply

    async def stop_resource(self, resource_attributes: AttributeDict) -> None:
        with self._survivable:
            if (job := self._job(resource_attributes)) is not None:
                await self._site.stop(job)

    async def terminate_resource(self, resource_attributes: AttributeDict) -> None:
        with self._survivable:
            if (job := self._job(resource_attributes)) is not None:
                await self._site.terminate(job)

    def handle_exceptions(self) -> _Survivable:
        return self._survivable
