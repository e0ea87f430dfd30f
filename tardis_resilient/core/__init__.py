"""The core decides what becomes of each drone. It has no I/O, clock, log or metric.

A *drone* is a job at a site. The job starts a startd, which joins the *overlay* pool
and runs users' jobs, the *payloads*. TARDIS is the daemon that starts and ends drones,
and it calls us through two adapters. The site adapter watches a drone's job, and the
batch-system adapter watches its startd in the overlay. The job and the startd each have
a phase (``job/phases.py`` and ``startd/phases.py``).

How the core works
------------------

``Fleet.handle`` in ``fleet.py`` is the only way in. It takes one *event* and the time.
An event is a call from TARDIS, an answer from HTCondor, or the result of an action.
The core gives back a reply for the caller, *instructions* for the code in ``control/``
that talks to HTCondor, and one *decision* for each change. The decisions go to the log,
and to a file that we call the journal.

The core does not end a drone by itself. TARDIS asks for each drone's status once per
*heartbeat*, and ends the drone if the status is Error, Stopped, Deleted, Drained or
NotAvailable. (Only a new drone may be NotAvailable, until it has joined.) TARDIS then
asks us to suspend and remove the drone's job, if one is left. To *give up* a drone is
to decide that its startd is gone. TARDIS is told that when it next asks.

Two safeguards keep healthy drones alive:

1. An ad or a job has to be missing for a whole *window*, one of the settings under
   ``grace``. That time is measured between answers that lack it (``model/timer.py``).
   So one answer is never enough, and the window stands still during an outage of the
   collectors or of the site's schedd. The core's clock also stops while this process
   does not run (``clock.py``, beside this package).
2. Before we give up a drone, and before we suspend or remove a job that may be running,
   the *payload check* has to find no payload (``payload/check.py``). It looks at the
   slot ad, and asks the overlay's schedds. A schedd that does not answer keeps the
   drone for ``grace.absence``, and keeps a payload that we know of until that job's
   lease has run out (``payload/silence.py``). The check needs our batch-system adapter.

Each way in which a drone ends
------------------------------

The times in brackets are the defaults. ``grace.absence`` is the name of two settings:
one for the overlay, and one for each site.

**Its slot ad has gone,** or the slot is in state Owner (``startd/round.py``).
    A collector that had the ad, and that has run for ``grace.collector_warmup`` (1 h),
    has lacked the ad for the overlay's ``grace.absence`` (15 min). If that collector
    restarts, or many drones vanish together, that window begins again one warm-up
    later. Whatever the collectors' age, ``grace.limit`` (5 h) of answers without the ad
    is enough. ``startd/deadline.py`` has this rule. Then we give up the drone, if it
    has no payload: the status is NotAvailable.

**It never joined the overlay** (``startd/deadline.py``).
    The same, with ``grace.join`` (off) in place of ``grace.absence``. The status is
    Drained, because TARDIS waits for ever for a new drone that is NotAvailable.

**Its startd is drained** (``slot_status`` in ``model/drone.py``).
    The slot ad shows state Drained, activity Idle and no payload: the status is
    Drained. TARDIS, an operator's ``drain`` or anybody else may have begun the drain.
    A drone that has had several startds has to pass the payload check first. So does a
    drone that had joined before TARDIS restarted, because it may have had several.

**Its job is held** (``job/status.py``).
    The status is Booting, so a job that is released in time lives on. It is Error once
    the job's holds add up to ``grace.held`` (5 min). A hold for spooling may last for
    an hour. The sum begins again when the job has run for ``backoff.lifetime`` (10
    min).

**Its job keeps failing** (``job/status.py``, ``job/health.py``).
    The job was held, or has exited early and been queued again, five times over at
    least ``grace.held``. The status is Error as soon as the job is idle or held.

**Its job stays suspended** (``job/status.py``).
    The status is Running, and Stopped once one suspension has lasted
    ``grace.suspended`` (5 min). TARDIS's own suspend makes it Stopped at once.

**Its job has finished, or was removed** (``job/status.py``).
    The status is Stopped at once, and Deleted when the job has left the queue. We take
    a completed job out of the queue ourselves, so its drone is normally Deleted at
    once.

**Its job is missing from the queue** (``not_in_queue`` in ``job/phases.py``).
    The status is Deleted once the schedd's history shows the job's end. It is also
    Deleted once the queue has lacked the job for the site's ``grace.absence`` (2 min),
    but not while the startd of a drone that TARDIS has seen running renews its slot ad.

**Its submit got no reply** (``not_in_queue`` in ``job/phases.py``).
    The job may exist, so the drone stays Booting. Each of our jobs has its drone's uuid
    in an attribute, the *tag*. If the queue shows a job with this drone's tag, that job
    becomes the drone's job. If the queue has shown none for the site's
    ``grace.absence`` (2 min), the status is Deleted. For a day after the submit, we
    remove any job that still turns up (``job/unwanted.py``).

**Its submit was refused** (``job/actions.py``).
    There is no job, so TARDIS drops the drone at once.

**TARDIS or an operator no longer wants it** (``job/actions.py``, ``orders.py``).
    A drone that runs is drained, and ends as above. An idle or held job is removed.

An operator can pause shutdowns. No drone then ends because its ad or its known job is
missing, and those windows begin again when the pause ends. A pause does not protect a
held or suspended job, or a drone whose submit got no reply.

One timeline: a startd dies with a payload
------------------------------------------

The settings are the defaults, and the collector has run for days.

10:00  The startd is killed, but its job at the site goes on. The ad stays in the
       collector, so the drone is still *present*, and Available.
10:20  The collector drops the stale ad. Our next query lacks it, and the drone is
       *missing*. TARDIS is still told Available.
10:35  The collector has lacked the ad for ``grace.absence``. The drone is *suspect*,
       and we ask the overlay's schedds for their running jobs. One schedd still has a
       job on this startd, and is trying to reconnect. The drone is kept.
10:40  The job's lease runs out, and the schedd no longer shows the job. The claim might
       only be between two jobs, so we wait for one more answer.
10:41  That answer shows no job either. We give up the drone.
10:42  At its next heartbeat, TARDIS is told NotAvailable. It has the drone's job
       suspended and then removed, and each action passes the payload check first.

If the ad comes back, or a payload shows, before TARDIS has been told NotAvailable, the
drone lives on.

Where things are
----------------

``startd/``        The overlay's half. ``round.py`` follows one *round*, which is one
                   query of every collector, from top to bottom. ``slots.py`` makes
                   one slot of all the slots and startds of a drone.
``job/``           The site's half. ``tracker.py`` follows one answer of a schedd.
``payload/``       The payload check, and what the overlay's schedds have answered.
``model/``         Ads, drones, events, instructions and decisions, and what each of
                   them means by itself.
``orders.py``      The operators' pauses and drains.
``waits.py``       What a drone waits for, and until when, in words for an operator.
``invariants.py``  What has to be true after every event.
"""
