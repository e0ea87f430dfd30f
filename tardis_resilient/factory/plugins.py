"""Run TARDIS's plugins so that no plugin can end the daemon or hold up a drone.

With TARDIS's factory, a drone awaits each plugin at each change of its state, and an
error of a plugin ends the daemon. Our drones notify stand-ins, which queue the call.
The stand-in for ``SqliteRegistry`` is the ``Recorder``. Every other plugin gets an
``Outbox``. Only a plugin whose name cannot be imported stops the daemon's start.
"""

import asyncio
import logging
import threading
from collections.abc import Collection, Iterable
from functools import partial
from typing import Any

from tardis.agents.siteagent import SiteAgent
from tardis.configuration.configuration import Configuration
from tardis.interfaces.plugin import Plugin
from tardis.interfaces.siteadapter import ResourceStatus
from tardis.interfaces.state import State
from tardis.plugins.prometheusmonitoring import PrometheusMonitoring
from tardis.resources.drone import Drone
from tardis.resources.dronestates import DownState
from tardis.utilities.attributedict import AttributeDict
from tardis.utilities.utils import load_states

from ..failures import Failure
from ..host.classes import plugin_class
from ..pacing import Background
from .outbox import Outbox, describe
from .recorder import Recorder


class _Prometheus(PrometheusMonitoring):
    """TARDIS's Prometheus plugin, which counts drones even while its port is in use.

    This plugin runs on the daemon's event loop and not in a thread, because our gauges
    read the core's data during a scrape.
    """

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._settings = Configuration().Plugins.PrometheusMonitoring

    async def open(self) -> None:
        """Start the server for the metrics, or raise an error if its port is in use."""
        # After a start that has failed, aioprometheus takes its server for running and
        # never starts it again. So we first check that the port is free.
        loop, settings = asyncio.get_running_loop(), self._settings
        server = await loop.create_server(
            asyncio.Protocol, settings.addr, settings.port
        )
        server.close()
        await PrometheusMonitoring.start(self)

    async def start(self) -> None:
        """Do nothing. TARDIS's ``notify`` calls this until the server runs, and would
        count no drone while the port is in use."""

    async def notify(self, state: State, resource_attributes: AttributeDict) -> None:
        # The plugin forgets a drone only at the status Deleted, which a drone that
        # never had a job does not reach.
        if isinstance(state, DownState):
            resource_attributes.resource_status = ResourceStatus.Deleted
        await super().notify(state, resource_attributes)


class _InThread:
    """Runs one plugin on its own thread and event loop, which the plugin may block."""

    def __init__(self, name: str):
        self._class = plugin_class(name)
        #: None until the plugin is made. That can fail while its server is down.
        self._plugin: Plugin | None = None
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name=name, daemon=True).start()

    async def open(self) -> None:
        """Make the plugin, so that a failure is logged before the first notice."""
        await self._call(None)

    async def notify(self, state: State, resource_attributes: AttributeDict) -> None:
        await self._call((state, resource_attributes))

    async def _call(self, notice: tuple[State, AttributeDict] | None) -> None:
        """Make the plugin if need be, and give it the notice unless that is None."""

        async def in_thread() -> BaseException | None:
            try:
                if self._plugin is None:
                    self._plugin = self._class()
                if notice is not None:
                    await self._plugin.notify(*notice)
            except BaseException as error:  # Even SystemExit must not end the thread.
                return error
            return None

        call = asyncio.run_coroutine_threadsafe(in_thread(), self._loop)
        if (error := await asyncio.wrap_future(call)) is not None:
            raise Failure(describe(error))


class _Queued(Plugin):
    """The stand-in that drones notify in place of a monitoring or accounting plugin."""

    def __init__(self, name: str, plugin: _Prometheus | _InThread):
        self._plugin = plugin
        self._outbox = Outbox(name)
        self._worker = Background(self._outbox.run)

    def open(self) -> None:
        """Queue the start of the plugin, which is tried again like any other call."""
        self._outbox.put("(none yet)", "start", self._plugin.open)
        self._worker.start()

    def put(self, state: State, drone: AttributeDict) -> None:
        """Queue a notice, with a copy of the drone's present attributes."""
        notify = partial(self._plugin.notify, state, AttributeDict(drone))
        self._outbox.put(drone["drone_uuid"], str(state), notify)

    async def notify(self, state: State, resource_attributes: AttributeDict) -> None:
        self.put(state, resource_attributes)
        self._worker.start()


class Plugins:
    """The stand-ins for all configured plugins.

    :param names: the keys of TARDIS's section ``Plugins``
    """

    def __init__(self, names: Iterable[str]):
        #: Each of these two is None if its plugin is not configured.
        self._recorder: Recorder | None = None
        self._prometheus: _Queued | None = None
        self._queued: list[_Queued] = []
        #: The sites and machine types whose drones have been restored.
        self._restored: set[tuple[str, str]] = set()
        for name in names:
            if name == "SqliteRegistry":
                self._recorder = Recorder()
            elif name == "PrometheusMonitoring":
                self._prometheus = _Queued(name, _Prometheus())
                self._queued.append(self._prometheus)
            else:
                self._queued.append(_Queued(name, _InThread(name)))
            if name == "ElasticsearchMonitoring":
                # The library would log a traceback for each try, beside our one line.
                library = logging.getLogger("elasticsearch")
                library.setLevel(library.level or logging.ERROR)
        #: What each drone notifies. The registry comes first.
        self.all: list[Plugin] = [*filter(None, [self._recorder]), *self._queued]
        #: The uuids of the drones whose row in the registry asks for a drain.
        self.asked_to_drain: Collection[str] = (
            self._recorder.asked_to_drain if self._recorder else ()
        )

    def add_pool(
        self, site: SiteAgent, drones: Collection[Drone]
    ) -> list[dict[str, Any]]:
        """Register a pool, and return the rows of the drones that it has to restore.

        If a machine type is listed twice, only its first pool gets the rows.

        :param drones: a live view of the pool's drones
        """
        if self._recorder is None:
            return []
        self._recorder.pools.append(drones)
        kind = site.site_name, site.machine_type
        if kind in self._restored:
            return []
        self._restored.add(kind)
        self._recorder.poll_at_least_every(site.drone_heartbeat_interval)
        return list(load_states(self._recorder.get_resources(*kind)))

    def note_restored(self, state: State, drone: AttributeDict) -> None:
        """Let Prometheus count a restored drone. The other plugins are not told,
        because accounting would take the notice for a second start."""
        if self._prometheus is not None:
            self._prometheus.put(state, drone)

    def start(self) -> None:
        """Start all plugins. Call this once all drones are restored, so that the first
        scrape of the metrics has every drone."""
        if self._recorder is not None:
            self._recorder.start()
        for plugin in self._queued:
            plugin.open()

    @property
    def can_record(self) -> bool:
        """Return whether a new drone can get a row, or needs none."""
        return self._recorder is None or self._recorder.works
