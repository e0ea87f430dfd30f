"""The core decides what becomes of each drone. It has no I/O, clock, log or metric.

A *drone* is a job at a site. The job starts a startd, which joins the *overlay* pool
and runs users' jobs, the *payloads*. So a drone has two halves, and each half has a
phase: the job (``job/phases.py``) and the startd (``startd/phases.py``).

How the core works
------------------

``Fleet.handle`` in ``fleet.py`` is the only way in. It takes one *event* and the time.
An event is a call from TARDIS, an answer from HTCondor, or the result of an action.
The core gives back a reply for the caller, *instructions* for the loops in
``control/``, and one *decision* for each change, which goes to the log and the journal.

The core does not end a drone by itself. TARDIS asks for each drone's status once per
*heartbeat*, and ends the drone if the status is Error, Stopped, Deleted, Drained or
NotAvailable. TARDIS then asks us to suspend and remove the drone's job, if one is left.

Two rules hold for every way in which a drone can end:

1. Bad news has to last for a *window*, one of the settings under ``grace``. A window is
   measured between answers that bring the bad news (``model/timer.py``). So one answer
   is never enough for a missing ad or job, and no drone ends because a schedd or a
   collector gives no answer.
2. Before we give up a startd, and before we suspend or remove a job that may be
   running, the *payload check* has to find no payload (``payload/check.py``). A drone
   with a payload is kept until the payload has ended.

Each way in which a drone ends
------------------------------

The times in brackets are the defaults. The batch system and each site have their own
``grace.absence``.

**Its slot ad has gone,** or the slot is in state Owner (``startd/deadline.py``).
    A collector that had the ad, and that has run for ``grace.collector_warmup`` (1 h),
    has lacked the ad for the batch system's ``grace.absence`` (15 min). If many drones
    vanish together, that window begins one warm-up later (``startd/mass_absence.py``).
    Whatever the collectors' age, ``grace.limit`` (5 h) of answers without the ad is
    enough. Then we give up the drone, if it has no payload: the status is NotAvailable.

**It never joined the overlay** (``startd/deadline.py``).
    The same, with ``grace.join`` (off) in place of ``grace.absence``. The status is
    Drained, because TARDIS waits for ever for a new drone that is NotAvailable.

**Its startd is drained** (``slot_status`` in ``model/drone.py``).
    The slot ad shows state Drained, activity Idle and no payload: the status is
    Drained. TARDIS, an operator's ``drain`` or anybody else may have begun the drain.

**Its job is held, or keeps failing** (``job/status.py``).
    The job is held, and its holds add up to ``grace.held`` (5 min). Or the job is idle
    or held, and has failed five times over at least ``grace.held``. The status is
    Error. Until then the status is Booting, so a job that is released in time lives on.

**Its job has finished, or was suspended or removed** (``job/status.py``).
    The status is Stopped at once, and Deleted when the job has left the queue.

**Its job is missing from the queue** (``job/phases.py``).
    The schedd's history shows the job's end, or the queue has lacked the job for the
    site's ``grace.absence`` (2 min): the status is Deleted. Unless the history shows
    the end, the drone is kept for as long as its startd renews its slot ad.

**Its submit got no reply** (``job/phases.py``).
    The job may exist, so the drone stays Booting, and we do not submit again. If the
    queue shows a job with the drone's tag, the drone adopts that job. If the queue has
    shown none for the site's ``grace.absence`` (2 min), the status is Deleted. A job
    that turns up even later is removed (``job/unwanted.py``).

**Its submit was refused** (``job/actions.py``).
    There is no job, so TARDIS drops the drone at once.

**TARDIS or an operator no longer wants it** (``job/actions.py``, ``orders.py``).
    A drone that runs is drained, and ends as above. The job of a drone that has not
    started is removed.

While an operator pauses shutdowns, no drone ends for a missing ad or for a job that has
gone missing from the queue. Those windows begin again when the pause ends.

One timeline: a startd dies with a payload
------------------------------------------

The settings are the defaults, and the collector has run for days.

10:00  The startd is killed, but its job at the site goes on. The ad stays in the
       collector, so the drone is still *present*, and Available.
10:20  The collector drops the stale ad. The next round of queries lacks it, and the
       drone is *missing*. TARDIS is still told Available.
10:35  The collector has lacked the ad for ``grace.absence``. The drone is *suspect*,
       and we ask the overlay's schedds for their running jobs. One schedd still has a
       job on this startd, and is trying to reconnect. The drone is kept.
10:40  The job's lease runs out, and the schedd no longer shows the job. The claim might
       only be between two jobs, so we wait for one more answer.
10:41  That answer shows no job either. We give up the drone.
10:42  At its next heartbeat, TARDIS is told NotAvailable. It has the drone's job
       suspended and then removed, and each action passes the payload check first.

If the ad comes back before TARDIS has been told NotAvailable, the drone lives on.

Where things are
----------------

``model/``    The data: ads, drones, events, instructions, decisions and reasons.
``startd/``   The overlay's half. ``round.py`` follows one round from top to bottom.
``job/``      The site's half. ``tracker.py`` follows one answer of a schedd.
``payload/``  The payload check, and what the overlay's schedds have answered.
``orders.py`` The operators' pauses and drains.
``invariants.py`` What has to be true after every event.
"""
