"""An economy with a real journal, whose market keeps the true core-hours.

``python -m tests.simulation.metered`` prints how far ``report`` is from the truth.
"""

import json
import sqlite3
from collections import Counter, defaultdict
from itertools import product
from unittest.mock import patch

import yaml
from typer.testing import CliRunner

from tardis_resilient.cli.commands import why
from tardis_resilient.cli.main import app
from tardis_resilient.control import journal_keeper
from tardis_resilient.control.journal_keeper import _READ_EVERY
from tardis_resilient.journal.writer import Writer
from tests.support.clock import now
from tests.support.journal import connect_without_sync
from tests.support.model import EPOCH
from tests.support.statuses import RUNNING

from . import capacity, market
from .capacity import HOUR, MINUTE, Economy, controller, our_factory, tardis_factory
from .market import TICK, Site

FIGURES = ("supplied", "used", "starting", "draining")


class Metered(Economy):
    new_writer = Writer

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        #: by site and figure, for the time in which TARDIS ran
        self.true_hours = defaultdict(Counter)

    def run(self, script):
        with patch.object(sqlite3, "connect", connect_without_sync):
            return super().run(script)

    async def _play(self, script, jdl):
        # Other histories read the journal less often than the daemon, to save time.
        with patch.object(journal_keeper, "_READ_EVERY", _READ_EVERY):
            await super()._play(script, jdl)

    async def advance(self, seconds):
        for _ in range(round(seconds / TICK)):
            await super().advance(TICK)
            for name, site in self.sites.items() if self.daemon.agents else ():
                for job, startd in self.world.startds.items():
                    if startd.site is site:
                        self._add(self.true_hours[name], job, startd)

    def _add(self, hours, job, startd):
        """Add the tick that has just ended. The job may have been stopped in it."""
        ran = TICK if job.status == RUNNING else job.changed - EPOCH - now() + TICK
        cores = startd.site.cores * ran / HOUR
        if startd.joins > now() - TICK + 1e-3:
            hours["starting"] += cores
        else:
            hours["supplied"] += cores
            hours["used"] += len(startd.payloads) * TICK / HOUR
            hours["draining"] += cores * startd.draining

    def tell(self, command, *arguments, code=0):
        file = self.jdl.with_name("cobald.yaml")
        file.write_text(yaml.safe_dump({"tardis": self.config}))
        # A command cannot start its event loop within ours. Real pools test that part.
        with patch.object(why, "_analyse", lambda *_: []):
            argv = [command, str(file), *arguments]
            result = CliRunner().invoke(app, argv, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    def ask(self, *argv):
        return json.loads(self.tell(*argv, "--json"))


async def _restarts(economy, seconds):
    for _ in range(2):
        await economy.advance(seconds / 2 - 30 * MINUTE)
        await economy.restart(30 * MINUTE)
        await economy.advance(30 * MINUTE)
    await economy.advance(2 * MINUTE)


async def _collector_restarts(economy, seconds):
    for _ in range(4):
        economy.world.collector.restart(5 * MINUTE)
        await economy.advance(seconds / 4)


TROUBLES = {
    "calm": capacity.calm,
    "a lull": capacity.lull,
    "TARDIS is down": _restarts,
    "the collector restarts": _collector_restarts,
}


def errors(trouble, factory, *, hours, cap, boot):
    """Return by how much each figure of each site is off, as a part of its truth.

    :param boot: the seconds from a job's start until its drone joins
    """
    found = {}

    async def script(economy):
        await economy.advance(HOUR)
        await TROUBLES[trouble](economy, (hours - 1) * HOUR)
        for site in economy.ask("report", "--since", "2d")["sites"]:
            for figure in FIGURES:
                truth = economy.true_hours[site["site"]][figure]
                found[site["site"], figure] = site["core_hours"][figure] / truth - 1

    sites = {"A": Site(), "B": Site(cores=8, usable=6)}
    lifetime = {"drone_minimum_lifetime": 1.5 * HOUR}
    pipeline = controller(minimum=16, maximum=cap)
    with patch.object(market, "BOOT", boot):
        Metered(sites, cap, pipeline, factory, entries=lifetime).run(script)
    return found


if __name__ == "__main__":
    print(f"| Boot | Trouble | Factory | {' | '.join(FIGURES)} |\n|{'---|' * 7}")
    factories = {"ours": our_factory, "TARDIS's": tardis_factory}
    for boot, trouble, name in product((60, 600), TROUBLES, factories):
        found = errors(trouble, factories[name], hours=24, cap=200, boot=boot)
        worst = (max(found["A", f], found["B", f], key=abs) for f in FIGURES)
        cells = (f"{boot} s", trouble, name, *(f"{error:+.1%}" for error in worst))
        print(f"| {' | '.join(cells)} |")
