"""A history with a real journal, and the commands that need no pool"""

import inspect
import json
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml
from typer.testing import CliRunner

from tardis_resilient.cli.commands import why
from tardis_resilient.cli.main import app
from tardis_resilient.journal.file import JournalFile
from tardis_resilient.journal.writer import Writer
from tests.support.clock import now
from tests.support.model import EPOCH

from .history import History
from .layout import Layout
from .scenarios import HOUR, MINUTE, launch


class Recorded(History):
    """In the working directory. Drones are ordered by hand, and start at once."""

    new_writer = Writer

    def __init__(self, **layout):
        super().__init__(0, replace(Layout(wanted=0), **layout))
        Path("model").touch()
        self.journal = JournalFile(Path("model"))

    def tell(self, command, *arguments, code=0):
        Path("cobald.yaml").write_text(yaml.safe_dump({"tardis": self.daemon.config}))
        argv = [command, "cobald.yaml", *arguments]
        # A command cannot start its event loop within ours. Real pools test that part.
        with patch.object(why, "_analyse", lambda *_: []):
            result = CliRunner().invoke(app, argv, catch_exceptions=False)
        assert result.exit_code == code, result.output
        assert "(unknown)" not in result.output
        return result.output

    def ask(self, *argv, code=0):
        """The JSON; but the text has to work too"""
        if argv[0] in ("why", "report"):
            self.tell(*argv, code=code)
        return json.loads(self.tell(*argv, "--json", code=code))

    def logged(self, text):
        return [line for line in self.log if text in line]


def recorded(**layout):
    """Makes a test of a script, which takes the history and then any parameters"""

    def make_test(script):
        def test(tmp_path, **parameters):
            async def play(history):
                history.world.free_slots, history.world.has_users = 1, False
                await script(history, **parameters)

            with pytest.MonkeyPatch.context() as patch:
                patch.chdir(tmp_path)
                Recorded(**layout).run(play)

        first, *rest = (signature := inspect.signature(script)).parameters.values()
        own = first.replace(name="tmp_path")
        test.__signature__ = signature.replace(parameters=[own, *rest])
        return test

    return make_test


def seconds_from_now(iso_time):
    return datetime.fromisoformat(iso_time).timestamp() - EPOCH - now()


async def at_work(history, payloads, idle=0, kind=None):
    """Gives the startds: so many with a payload each, and then the idle ones"""
    drones = await launch(history, payloads + idle, kind)
    startds = {startd.drone: startd for startd in history.world.startds.values()}
    for drone in drones[:payloads]:
        history.world.employ(startds[drone], 3 * HOUR)
    await history.advance(3 * MINUTE)
    return [startds[drone] for drone in drones]
