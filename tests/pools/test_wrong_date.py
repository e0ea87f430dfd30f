"""A pause of a real daemon, whose date is stepped and whose process is stopped"""

import os
import signal
import time
from pathlib import Path

import pytest

from tardis_resilient.core.model.reasons import Reason
from tardis_resilient.journal import decisions, orders
from tardis_resilient.journal.file import JournalFile
from tardis_resilient.testing.daemon import OUR_FACTORY, Daemon, tardis_config
from tests.support import cli
from tests.support.daemon import HURRY, until
from tests.support.jobs import WAIT, tags

pytestmark = pytest.mark.once

DAY = 86400
#: The file ``error`` says by how many seconds the date of this one process is wrong.
WRONG_DATE = """
import pathlib, time
time.time = lambda true=time.time: true() + float(pathlib.Path("error").read_text())
"""


def set_error(seconds):
    (draft := Path("error.draft")).write_text(str(seconds))
    draft.rename("error")


def test_pause_outlasts_steps_and_a_stop(pool, puppets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    puppets.write(WAIT)
    config, file = tardis_config(puppets.jdl, pool.address), JournalFile("drones.db")
    cobald = Daemon(
        tmp_path, config, {}, 1, prelude=HURRY + WRONG_DATE, factory=OUR_FACTORY
    )

    def pauses():
        with file.reading() as journal:
            return orders.pauses_ending_after(journal, 0)

    def history():
        with file.reading() as journal:
            reasons = Reason.PAUSE_BEGAN, Reason.PAUSE_ENDED
            return [entry.reason for entry in decisions.with_reasons(journal, reasons)]

    set_error(0)
    cli.run("pause", cobald.file, "submits", "--for", "1h")
    (given,) = pauses()
    with cobald:
        until(cobald, history, "the pause")
        for error in (-600, 40 * DAY, 0):
            set_error(error)
            moved = pytest.approx(given.ends + error, abs=120)
            until(cobald, lambda end=moved: pauses()[0].ends == end, "the moved end")
        assert history() == [Reason.PAUSE_BEGAN]

        # An hour is too long to wait for, so a short pause replaces the first one.
        with file.writing() as journal:
            (first,) = orders.ending_after(journal, 0)
            short = first._replace(starts=(now := time.time()), ends=now + 20)
            orders.lift(journal, first, now)
            orders.give(journal, [short])
        until(cobald, lambda: cobald.log.count("Pause of submits") == 2, "its start")
        os.kill(cobald.pid, signal.SIGSTOP)
        assert (left := short.ends - time.time()) > 5
        until(cobald, lambda: time.time() > short.ends + 2, "the pause's old end")
        continued = time.time()
        os.kill(cobald.pid, signal.SIGCONT)
        until(cobald, lambda: tags(pool), "a job after the pause")
        (job,) = pool.jobs("QDate", "ClusterId")
        assert job["QDate"] > continued + left - 2
        assert cobald.log.count("Pause of submits") == 2
