"""Get each new drone of one machine type exactly one job"""

import asyncio
import errno
import logging
from collections.abc import Sequence
from contextlib import suppress
from math import inf

from tardis.utilities.attributedict import AttributeDict

from .. import metrics
from ..failures import Failure, OverQuota, Refused
from ..pacing import Batcher, Outage, now, within
from ..settings import MachineType, SettingsError, SiteSettings
from . import jdl
from .backoff import Backoff, logger
from .desk import Desk
from .verdicts import Record

#: errors in reading the JDL that say nothing about the file
_PASSING = (
    *(errno.EAGAIN, errno.EBUSY, errno.EINTR, errno.ESTALE, errno.EMFILE),
    *(errno.ENFILE, errno.EIO, errno.ETIMEDOUT),
)
#: seconds that reading the JDL may take, on a network file system
_READ_TIME = 10

#: a drone, and the units of its batch system
Order = tuple[Record, AttributeDict]


class Submitter:
    def __init__(self, settings: SiteSettings, machine_type: MachineType, desk: Desk):
        self._settings, self._type, self._desk = settings, machine_type, desk
        self._jdl: jdl.Jdl | None = None
        try:
            self._use(jdl.read(machine_type))
        except OSError as error:  # after a passing one, the first submit reads it
            if error.errno not in _PASSING:
                raise jdl.unreadable(machine_type, error) from None
        label = f"{machine_type.name} at {settings.name}"
        self._backoff = backoff = Backoff(label, settings.backoff)
        self._turn = asyncio.Lock()
        self._batcher: Batcher[Order, None] = Batcher(
            self._bulk, settings.bulk_size, settings.bulk_delay
        )
        self._submitting = Outage(
            f"submit {label}", "COBalD will ask for new drones", settings.refresh
        )
        self._reading = Outage(
            f"use the JDL of {label}",
            "Submits pause until it is mended, and running drones go on",
            settings.refresh,
            logging.ERROR,
        )
        desk.ledger.backoffs[machine_type.name] = backoff
        metrics.backoff.watch(
            lambda: backoff.pause, site=settings.name, machine_type=machine_type.name
        )

    def _use(self, template: jdl.Jdl) -> jdl.Jdl:
        if self._jdl is None:  # it is the nearest to the JDL of restored drones
            self._desk.ledger.jdl_names_drone[self._type.name] = template.names_drone
        if self._jdl is None or self._jdl.warnings != template.warnings:
            for warning in template.warnings:
                logger.warning("%s.", warning)
        self._jdl = template
        return template

    async def deploy(self, record: Record, units: AttributeDict) -> None:
        """Find the drone's job, or make one.

        TARDIS forgets a drone whose deploy raises. So this raises only if there is
        no job; if we cannot tell, the drone stays, for now without a job id.
        """
        ledger = self._desk.ledger
        try:
            await self._desk.inform(record)
        except Failure:
            if not (record.job or record.restored or record.in_doubt):
                ledger.forget(record, now(), watch=False)
                raise
            record.in_doubt = record.job is None
            return
        if record.job is not None:
            return
        await self._wait_for_turn(record)
        try:
            await self._batcher((record, units))
        except Refused:
            if record.job is None:
                # An executor may have sent the submit twice, and once with success.
                ledger.forget(
                    record, now(), watch=record.restored or record.acted > -inf
                )
                raise
        except Failure:
            record.in_doubt = True

    async def _wait_for_turn(self, record: Record) -> None:
        if self._backoff.pause:
            async with self._turn:
                while not self._backoff.admit(record.uuid, now()):
                    left = self._backoff.opens_at - now()
                    refresh = self._settings.refresh
                    await asyncio.sleep(left if 0 < left < refresh else refresh)

    async def _current_jdl(self) -> jdl.Jdl:
        try:
            reading = asyncio.to_thread(jdl.read, self._type)
            template = await within(_READ_TIME, reading, str(self._type.jdl))
        except (OSError, SettingsError, Failure) as error:
            if isinstance(error, OSError):
                if error.errno in _PASSING and self._jdl and not self._reading.failure:
                    return self._jdl
                error = jdl.unreadable(self._type, error)
            raise self._reading.failed(Refused("; ".join(error.args))) from None
        self._reading.over()
        return self._use(template)

    async def _bulk(self, orders: Sequence[Order]) -> list[Failure | None]:
        try:
            self._submitting.check()
        except OverQuota:
            raise
        except Failure as failure:
            raise Refused(*failure.args) from None
        description = (await self._current_jdl()).render(orders[0][1])
        # An earlier submit may have come through while a drone waited.
        waiting = [record for record, _ in orders if record.job is None]
        failures: dict[str, Failure] = {}
        size = len(waiting)
        while waiting:
            try:
                await self._submit(description, waiting[:size])
                del waiting[:size]
            except Failure as failure:
                # A submit is all or nothing, so find by halving what still fits.
                if isinstance(failure, OverQuota) and min(size, len(waiting)) > 1:
                    size = (min(size, len(waiting)) + 1) // 2
                    continue
                self._submitting.failed(failure)
                unsent = (
                    failure if isinstance(failure, Refused) else Refused(str(failure))
                )
                failures = {record.uuid: unsent for record in waiting[size:]}
                failures |= {record.uuid: failure for record in waiting[:size]}
                if not isinstance(failure, OverQuota):
                    # The queue may show the jobs, whatever we were told.
                    with suppress(Failure):
                        await self._desk.refresher.renew(0)
                break
        else:
            self._submitting.over()
        return [failures.get(record.uuid) for record, _ in orders]

    async def _submit(self, description: str, records: Sequence[Record]) -> None:
        ledger = self._desk.ledger
        ids: Sequence[str | None] = [None] * len(records)
        refused = False
        for record in records:
            ledger.submitting(record)
        try:
            ids = await self._desk.schedd.submit(
                description,
                self._settings.name,
                [record.uuid for record in records],
                self._type.submit_options,
            )
        except Refused:
            refused = True
            raise
        finally:
            for record, job_id in zip(records, ids, strict=True):
                ledger.submitted(record, job_id, now(), refused=refused)
