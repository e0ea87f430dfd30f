"""When a job that our queries lack counts as hidden, on the virtual clock"""

import asyncio

import pytest

from tardis_resilient.condor.hidden import HiddenJobWatch
from tardis_resilient.core.model.ads import Job
from tests.support.model import ModelSchedd
from tests.support.statuses import IDLE, REMOVED

OTHER = Job("9.0", IDLE, "other", "A")


async def hidden(watch, *answer):
    found = await watch.update("A", {"1.0": "d"}, answer)
    assert {*found} == watch.of("A").keys()
    return bool(found)


@pytest.mark.parametrize("history", [True, False])
async def test_job_without_its_tags_is_hidden_for_as_long_as_it_is_there(history):
    watch = HiddenJobWatch(schedd := ModelSchedd())
    schedd.history_works = history
    schedd.add([{"named": "d"}])
    for _ in range(3):
        assert await hidden(watch, OTHER)
        await asyncio.sleep(86400)
    schedd.jobs["1.0"].move(REMOVED)
    assert not await hidden(watch, OTHER)


async def test_earlier_job_with_its_id_shows_no_end():
    watch = HiddenJobWatch(schedd := ModelSchedd())
    schedd.add([{"uuid": "earlier", "site": "A"}])
    schedd.jobs["1.0"].move(REMOVED)
    assert await hidden(watch, OTHER)
    assert await hidden(watch, Job("1.0", IDLE, "d", "B"))
    assert not await hidden(watch, Job("1.0", IDLE, "d", "A"))


async def test_doubt_without_any_evidence_ends_after_an_hour():
    watch = HiddenJobWatch(schedd := ModelSchedd())
    schedd.history_works = False
    verdicts = []
    for _ in range(3):
        verdicts.append(await hidden(watch))
        await asyncio.sleep(1900)
    assert verdicts == [True, True, False]
