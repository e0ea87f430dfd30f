"""When a job that our queries lack counts as hidden, on the virtual clock"""

import asyncio

import pytest

from tardis_resilient.clock import now
from tardis_resilient.control.site.hidden_job_search import HiddenJobSearch
from tardis_resilient.core.fleet import Fleet
from tardis_resilient.core.model.ads import Job
from tardis_resilient.settings import SiteSettings
from tests.support.model import ModelSchedd
from tests.support.statuses import IDLE, REMOVED

OTHER = Job("9.0", IDLE, "other", "A")


def search_at(schedd):
    fleet = Fleet({("A", "small")})
    tracker = fleet.add_machine_type(SiteSettings("A"), "small", schedd.label, now())
    return HiddenJobSearch(tracker, schedd, lambda event: fleet.handle(event, now()))


async def hidden(search, *answer):
    await search.after_refresh({"1.0": "d"}, answer)
    return search.hidden == {"1.0": "d"}


@pytest.mark.parametrize("history", [True, False])
async def test_job_without_its_tags_is_hidden_for_as_long_as_it_is_there(history):
    search = search_at(schedd := ModelSchedd())
    schedd.history_works = history
    schedd.add([{"named": "d"}])
    for _ in range(3):
        assert await hidden(search, OTHER)
        await asyncio.sleep(86400)
    schedd.jobs["1.0"].move(REMOVED)
    assert not await hidden(search, OTHER)


async def test_earlier_job_with_its_id_shows_no_end():
    search = search_at(schedd := ModelSchedd())
    schedd.add([{"uuid": "earlier", "site": "A"}])
    schedd.jobs["1.0"].move(REMOVED)
    assert await hidden(search, OTHER)
    assert await hidden(search, Job("1.0", IDLE, "d", "B"))
    assert not await hidden(search, Job("1.0", IDLE, "d", "A"))


async def hours_hidden(search):
    began = now()
    while await hidden(search) and now() - began < 86400:
        await asyncio.sleep(300)
    return round((now() - began) / 3600)


@pytest.mark.parametrize("history", [True, False])
async def test_wait_without_a_trace_ends_and_doubles_until_a_job_shows(history):
    search = search_at(schedd := ModelSchedd())
    schedd.history_works = history
    assert [await hours_hidden(search) for _ in range(4)] == [1, 2, 4, 8]
    assert not await hidden(search, Job("1.0", IDLE, "d", "A"))
    assert await hours_hidden(search) == 1


async def test_job_that_gets_the_id_after_a_lost_spool_is_no_trace():
    search = search_at(schedd := ModelSchedd())
    schedd.add([{}])
    assert await hours_hidden(search) == 24
    schedd.lose_queue()
    schedd.add([{}])
    schedd.skew += 7 * 86400  # After this step of the clock, the new job seems old.
    assert await hours_hidden(search) == 1
