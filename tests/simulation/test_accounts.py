"""What the commands and the log tell of random histories is true"""

import random
import re
from dataclasses import replace
from unittest.mock import patch

import pytest

from tardis_resilient.control import wait_list
from tardis_resilient.core.fleet import Fleet
from tardis_resilient.core.model.outage import Outage
from tardis_resilient.core.orders import OrderKind
from tardis_resilient.core.payload.check import Obstacle, PayloadCheck
from tardis_resilient.core.startd import phases
from tardis_resilient.core.startd.collector_age import CollectorAge
from tardis_resilient.journal.writer import Writer
from tests.support.statuses import COMPLETED

from .accounted import Accounted, play
from .history import reached_without_violation
from .layout import CollectorLayout, Layout, Windows

pytestmark = pytest.mark.slow

#: the lines that the log may have while nothing goes wrong
CALM = re.compile(
    "Draining on the order|The collector .* it is trusted|Drone .* adopts the job"
    "|The drones that vanished together.* had simply ended"
)


@pytest.mark.parametrize("count", [8, pytest.param(300, marks=pytest.mark.matrix)])
def test_commands_tell_the_truth(count):
    checked = reached_without_violation(play, count)
    assert min(checked[kind] for kind in ("windows", "causes", "outages")) >= count / 2


def an_hour_later(fleet, uuid, now, waits_of=wait_list.waits_of):
    waits = waits_of(fleet, uuid, now)
    return [wait._replace(due=wait.due and wait.due + 3600) for wait in waits]


def payload_for_ever(self, uuid, now):
    return Obstacle("a schedd") if uuid in self._checks else None


def twice_as_long(self, reason, out, note=Outage._note, **evidence):
    note(self, reason, out, **evidence | {"lasted": 2 * evidence.get("lasted", 0)})


#: How to make the commands wrong, the check that then fails, and a seed that shows it
UNTRUTHS = {
    "a time that is too late": (
        patch.object(wait_list, "waits_of", an_hour_later),
        "ended too soon",
        0,
    ),
    "a payload that has gone": (
        patch.object(PayloadCheck, "obstacle", payload_for_ever),
        "no window applied",
        1,
    ),
    "a cause that a restart loses": (
        patch.object(Writer, "read_causes", lambda *_: {}),
        "wrong cause",
        17,
    ),
    "an outage that a restart splits": (
        patch.object(Fleet, "_take_over", lambda *_: None),
        "wrong count",
        6,
    ),
    "a restart while TARDIS is down": (
        patch.object(CollectorAge, "take_over", lambda *_: None),
        "wrong count",
        6,
    ),
    "a wrong length": (patch.object(Outage, "_note", twice_as_long), "wrong length", 1),
    "news after the end": (
        patch.object(phases, "_is_news", lambda *_: True),
        "story goes on",
        4,
    ),
}


@pytest.mark.matrix
@pytest.mark.parametrize("untruth", UNTRUTHS)
def test_referee_finds(untruth):
    made_wrong, check, known_seed = UNTRUTHS[untruth]
    with made_wrong:
        for seed in range(known_seed, known_seed + 300):
            if (violation := play(seed)[1]) and violation[0] == check:
                print(f"It fails at seed {seed}")
                return
    pytest.fail(f"no history fails the check {check!r}")


async def _leave(history):
    """Idle startds exit by themselves, and their jobs end a little later"""
    startds = [s for s in history.faults.working_startds() if not s.payload]
    for startd in startds:
        history.world.shut_down(startd)
        history.referee.doom(startd.drone)
    await history.advance(history.random.uniform(0, 25))
    for startd in startds:
        if startd.job.id in startd.job.schedd.jobs:
            startd.job.move(COMPLETED, exit_code=99)


async def _normal_ends(history):
    for _ in range(10):
        await history.advance(history.random.choice([30, 300, 1200]))
        startd, how = history.faults.some_startd(), history.random.randrange(4)
        if how == 0:
            await _leave(history)
        elif how == 1:
            await history.restart()
        elif how == 2 and startd:
            history.daemon.cancel(startd.drone)
        elif startd:
            drones = (history.referee.doom(startd.drone),)
            history.give(OrderKind.DRAIN, 86400, drones=drones)
    await history.settle()


@pytest.mark.parametrize(
    "seeds", [range(3), pytest.param(range(3, 100), marks=pytest.mark.matrix)]
)
def test_normal_ends_log_no_alarm(seeds):
    ends = 0
    for seed in seeds:
        drawn = Layout.drawn(random.Random(seed))
        layout = replace(
            drawn,
            schedds=[
                replace(s, suspend="works", history_works=True, lingers=())
                for s in drawn.schedds
            ],
            collectors=[CollectorLayout()],
            # A restarted daemon can find a job in the schedd's history only if stock
            # jobs name their drone, and no two jobs of a site have the same id.
            stock_names_drone=True,
            routes=dict.fromkeys(drawn.routes, 0),
            wanted=min(drawn.wanted + 2, 8),
            windows=Windows(),
        )
        history = Accounted(seed, layout).run(_normal_ends)
        assert [line for line in history.log if not CALM.match(line)] == [], seed
        ends += history.reached["causes"]
    assert ends >= 3 * len(seeds)
