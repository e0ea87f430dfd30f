"""Random histories that keep a real journal, with a referee for the commands"""

import os
import sqlite3
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from unittest.mock import patch

import yaml

from tardis_resilient.cli.commands import report, why
from tardis_resilient.cli.config import setup
from tardis_resilient.control.wait_list import WaitList
from tardis_resilient.core.waits import waits_of
from tardis_resilient.failures import Failure
from tardis_resilient.journal import decisions, orders
from tardis_resilient.journal.file import JournalFile
from tardis_resilient.journal.writer import Writer
from tests.support.journal import connect_without_sync
from tests.support.model import ModelJob

from . import history
from .account_referee import AccountReferee


class Accounted(history.History):
    """Asks ``why`` about each drone whenever the daemon has written something on it"""

    def __init__(self, seed, layout=None):
        super().__init__(seed, layout)
        self.accounts = AccountReferee(self)
        #: the operators' orders
        self.given = []

    def new_writer(self, registry, started):
        writer = Writer(registry, started)

        def write_and_ask(batch, *arguments, write=writer.write):
            write(batch, *arguments)
            present = arguments[-1]
            drones = {each.drone for each in batch}.union(present.changed or ())
            if present.changed is None:
                drones |= self.registry.rows.keys()
            for drone in sorted(drones - {None}):
                with suppress(Failure):  # The journal has nothing on it yet.
                    self.accounts.why_told(self.why(drone))

        writer.write = write_and_ask
        return writer

    def give(self, *arguments, **options):
        super().give(*arguments, **options)
        self.given.append(self.orders.pop())
        with self._journal.writing() as journal:
            orders.give(journal, self.given[-1:])

    def why(self, drone):
        return asdict(why.why(self._setup, drone))

    def _tick(self):
        super()._tick()
        self.accounts.tick()

    def _new_daemon(self, jdl):
        daemon = super()._new_daemon(jdl)
        Path("model").touch()
        Path("cobald.yaml").write_text(yaml.safe_dump({"tardis": daemon.config}))
        self._setup = setup.load(Path("cobald.yaml"), None, setup.Purpose.JOURNAL)
        self._journal = JournalFile(Path("model"))
        self._watch_world()
        return daemon

    def _watch_world(self):
        accounts, world = self.accounts, self.world
        for name, collector in world.overlay.members.items():
            collector.query = self._watched(collector.query, name, collector)
        for schedd in world.schedds:
            schedd.queue = self._watched(schedd.queue, schedd.label)
        payloads = world.overlay.payloads
        world.overlay.payloads = lambda name, at: self._watched(payloads, name)(
            name, at
        )
        self.registry.on_state = _also(self.registry.on_state, accounts.state_changes)

    def _watched(self, query, name, collector=None):
        async def watched(*arguments):
            try:
                answer = await query(*arguments)
            except Failure:
                self.accounts.queried(name, answered=False)
                raise
            started = collector.started if collector and collector.signals else None
            self.accounts.queried(name, answered=True, started=started)
            return answer

        return watched

    def _check_list(self, wait_list, at, offset):
        """The list must not miss a change of a drone about which it does not ask"""
        for uuid in wait_list._fleet.drones.keys() - wait_list._drifting:
            listed = [wait.what for wait in wait_list.waits.get(uuid, ())]
            if listed != (
                true := [w.what for w in waits_of(wait_list._fleet, uuid, at)]
            ):
                self.referee.violate("stale wait", f"{uuid}: {listed} for {true}")

    async def _check_account(self):
        await self.restart(float("inf"))
        with self._journal.reading() as journal:
            drones = decisions.drones(journal)
        summary = asdict(report.report(self._setup, "30d", None))
        self.accounts.check_account([self.why(drone) for drone in drones], summary)
        self.reached.update(self.accounts.checked)
        await self.advance(1)

    def run(self, script):
        async def script_and_account(_):
            await script(self)
            await self._check_account()

        accounts = self.accounts
        with ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            stack.callback(os.chdir, os.getcwd())
            os.chdir(folder)
            for owner, name, watcher in (
                (
                    ModelJob,
                    "move",
                    lambda job, status, *_, **__: accounts.job_moved(job, status),
                ),
                (ModelJob, "requeue", lambda job, **_: accounts.job_requeued(job)),
                (WaitList, "update", self._check_list),
            ):
                stack.enter_context(
                    patch.object(owner, name, _also(getattr(owner, name), watcher))
                )
            stack.enter_context(patch.object(sqlite3, "connect", connect_without_sync))
            return super().run(script_and_account)


def _also(function, watcher):
    def both(*arguments, **options):
        function(*arguments, **options)
        watcher(*arguments, **options)

    return both


def play(seed):
    return history.play(seed, Accounted)
