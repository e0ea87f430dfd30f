"""TARDIS's plugins, kept where they can neither end nor stall a drone"""

import asyncio
import logging
import threading
from collections.abc import Collection, Iterable
from functools import partial
from typing import Any

from tardis.agents.siteagent import SiteAgent
from tardis.interfaces.plugin import Plugin
from tardis.interfaces.siteadapter import ResourceStatus
from tardis.interfaces.state import State
from tardis.plugins.prometheusmonitoring import PrometheusMonitoring
from tardis.resources.drone import Drone
from tardis.resources.dronestates import DownState
from tardis.utilities.attributedict import AttributeDict
from tardis.utilities.utils import load_states

from ..failures import Failure
from ..pacing import Background
from .classes import plugin_class
from .outbox import Outbox, describe
from .recorder import Recorder


class _Metrics(PrometheusMonitoring):
    """Stays on the daemon's loop, as our gauges read the core when they are scraped"""

    async def open(self) -> None:
        # aioprometheus takes a server whose port was in use for a running one.
        loop = asyncio.get_running_loop()
        (await loop.create_server(asyncio.Protocol, self._addr, self._port)).close()
        await PrometheusMonitoring.start(self)

    async def start(self) -> None:
        """The counts need not wait for the port"""

    async def notify(self, state: State, resource_attributes: AttributeDict) -> None:
        if isinstance(state, DownState):  # or one that never had a job would stay
            resource_attributes.resource_status = ResourceStatus.Deleted
        await super().notify(state, resource_attributes)


class _Secluded:
    """A plugin on a loop and a thread of its own, which it is free to block"""

    def __init__(self, name: str):
        self._class = plugin_class(name)
        self._plugin: Plugin | None = None
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name=name, daemon=True).start()

    async def open(self) -> None:
        await self._call(None)

    async def notify(self, state: State, resource_attributes: AttributeDict) -> None:
        await self._call((state, resource_attributes))

    async def _call(self, notice: tuple[State, AttributeDict] | None) -> None:
        call = asyncio.run_coroutine_threadsafe(self._over_there(notice), self._loop)
        if (error := await asyncio.wrap_future(call)) is not None:
            raise Failure(describe(error))

    async def _over_there(
        self, notice: tuple[State, AttributeDict] | None
    ) -> BaseException | None:
        try:
            if self._plugin is None:
                self._plugin = self._class()
            if notice is not None:
                await self._plugin.notify(*notice)
        except BaseException as error:  # even an exit must not end the thread
            return error
        return None


class _Queued(Plugin):
    """What a drone notifies in place of a monitoring or accounting plugin"""

    def __init__(self, name: str, plugin: _Metrics | _Secluded):
        self._plugin, self._outbox = plugin, Outbox(name)
        self._worker = Background(self._outbox.run)

    def open(self) -> None:
        self._outbox.put("(none yet)", "start", self._plugin.open)
        self._worker.start()

    def put(self, state: State, drone: AttributeDict) -> None:
        notify = partial(self._plugin.notify, state, AttributeDict(drone))
        self._outbox.put(drone["drone_uuid"], str(state), notify)

    async def notify(self, state: State, resource_attributes: AttributeDict) -> None:
        self.put(state, resource_attributes)
        self._worker.start()


def _quieten_elasticsearch() -> None:
    """It would log a traceback for each try, beside our one line"""
    library = logging.getLogger("elasticsearch")
    library.setLevel(library.level or logging.ERROR)


class Plugins:
    def __init__(self, names: Iterable[str]):
        self._recorder: Recorder | None = None
        self._metrics: _Queued | None = None
        self._queued: list[_Queued] = []
        self._restored: set[tuple[str, str]] = set()
        for name in names:
            if name == "SqliteRegistry":
                self._recorder = Recorder()
            elif name == "PrometheusMonitoring":
                self._metrics = _Queued(name, _Metrics())  # type: ignore[no-untyped-call]
                self._queued.append(self._metrics)
            else:
                self._queued.append(_Queued(name, _Secluded(name)))
            if name == "ElasticsearchMonitoring":
                _quieten_elasticsearch()
        #: for each drone to notify
        self.all: list[Plugin] = [*filter(None, [self._recorder]), *self._queued]
        self.asked_to_drain: Collection[str] = (
            self._recorder.asked_to_drain if self._recorder else ()
        )

    def add_pool(
        self, site: SiteAgent, drones: Collection[Drone]
    ) -> list[dict[str, Any]]:
        """Register a pool, and return the rows of the drones that it is to restore. If
        a machine type is listed twice, only its first pool gets them.

        :param drones: a live view of the pool's drones
        """
        if self._recorder is None:
            return []
        self._recorder.pools.append(drones)
        kind = site.site_name, site.machine_type
        if kind in self._restored:
            return []
        self._restored.add(kind)
        self._recorder.look_at_least_every(site.drone_heartbeat_interval)
        return list(load_states(self._recorder.get_resources(*kind)))

    def restored(self, state: State, drone: AttributeDict) -> None:
        """Only the metrics hear of it; to accounting, it would be a second start"""
        if self._metrics is not None:
            self._metrics.put(state, drone)

    def start(self) -> None:
        """Once all drones are restored, so that the first scrape has them"""
        if self._recorder is not None:
            self._recorder.start()
        for plugin in self._queued:
            plugin.open()

    @property
    def can_record(self) -> bool:
        return self._recorder is None or self._recorder.works
