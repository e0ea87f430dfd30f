"""TARDIS's site interface"""

from types import TracebackType

from tardis.configuration.configuration import Configuration
from tardis.exceptions.tardisexceptions import (
    TardisQuotaExceeded,
    TardisResourceStatusUpdateFailed,
)
from tardis.interfaces.siteadapter import ResourceStatus, SiteAdapter
from tardis.utilities.attributedict import AttributeDict

from ..failures import OverQuota
from ..pacing import as_failure
from ..settings import SettingsError, site_settings
from .plant import Plant
from .submit import Submitter
from .verdicts import Record


class _Survivable:
    """The one place that turns failures into exceptions that TARDIS survives"""

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, _: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if isinstance(error, OverQuota):
            raise TardisQuotaExceeded(str(error)) from error
        if isinstance(error, Exception) and not isinstance(
            error, TardisQuotaExceeded | TardisResourceStatusUpdateFailed
        ):
            raise TardisResourceStatusUpdateFailed(str(as_failure(error))) from error


_survivable = _Survivable()


class ResilientHTCondorAdapter(SiteAdapter):
    """``adapter: ResilientHTCondor`` under ``Sites``"""

    def __init__(self, machine_type: str, site_name: str):
        self._machine_type, self._site_name = machine_type, site_name
        config = Configuration()
        sites = getattr(config, "Sites", ())
        settings = site_settings(
            {
                "Sites": sites,
                **{key: getattr(config, key, None) for key in (site_name, "Plugins")},
            },
            site_name,
        )
        if machine_type not in settings.machine_types:
            raise SettingsError(f"{site_name}.MachineTypes: lacks {machine_type!r}")
        self._desk = Plant.join(sites, settings, machine_type)
        self._ledger = self._desk.ledger
        self._submitter = Submitter(
            settings, settings.machine_types[machine_type], self._desk
        )
        self._desk.refresher.start()

    def _record(self, drone: AttributeDict, *, deployed: bool = True) -> Record | None:
        """None for a drone that we have reported as Deleted"""
        # A restored drone lacks this key, and TARDIS's Prometheus plugin needs it.
        drone.setdefault("resource_status", ResourceStatus.Booting)
        uuid = drone["drone_uuid"]
        if (record := self._ledger.records.get(uuid)) is not None:
            return record
        if deployed and uuid in self._ledger.strays.given_up:
            return None
        told = map(drone.get, ("remote_resource_uuid", "created", "updated"))
        record = self._desk.meet(uuid, self._machine_type, *told)
        record.restored |= deployed
        return self._ledger.add(record)

    async def deploy_resource(
        self, resource_attributes: AttributeDict
    ) -> AttributeDict:
        with _survivable:
            record = self._record(resource_attributes, deployed=False)
            assert record is not None
            await self._submitter.deploy(
                record, resource_attributes.obs_machine_meta_data_translation_mapping
            )
            return AttributeDict(remote_resource_uuid=self._ledger.job_id(record))

    async def resource_status(
        self, resource_attributes: AttributeDict
    ) -> AttributeDict:
        with _survivable:
            if (record := self._record(resource_attributes)) is None:
                return AttributeDict(resource_status=ResourceStatus.Deleted)
            if (fetch := self._desk.refresher.due()) is not None:
                await fetch
            reply = AttributeDict(resource_status=await self._desk.status(record))
            if (job_id := self._ledger.job_id(record)) is not None:
                reply["remote_resource_uuid"] = job_id
            return reply

    async def stop_resource(self, resource_attributes: AttributeDict) -> None:
        with _survivable:
            if (record := self._record(resource_attributes)) is not None:
                await self._desk.stop(record)

    async def terminate_resource(self, resource_attributes: AttributeDict) -> None:
        with _survivable:
            if (record := self._record(resource_attributes)) is not None:
                await self._desk.terminate(record)

    def handle_exceptions(self) -> _Survivable:
        return _survivable
