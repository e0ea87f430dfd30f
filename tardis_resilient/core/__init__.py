"""The decisions, with no I/O, clock, log or metric.

``Fleet.handle`` takes one event and the time. It gives instructions for ``control/``,
and a decision for each thing that has changed, with its reason and evidence.

**When is a drone ended?** TARDIS ends it by the statuses that ``verdicts`` gives:

=============  ==============================================================
Status         Only when
=============  ==============================================================
Deleted        its job is in the phase *ended* (``job_phases``)
Stopped        its job is suspended, removed or completed, or TARDIS stops it
Error          its job is held for too long, or keeps failing (``health``),
               or has not started when an operator drains it (``orders``)
NotAvailable   its startd is *released* (``startd_phases``), or still joining
Drained        its slot ad says so, or it is released before TARDIS has seen it
=============  ==============================================================

An answer that fails or is in doubt moves no drone towards any of these. No startd is
released (``suspects``), and no job suspended or removed (``gate``), until ``inquiries``
has found that the drone has no payload.

Read ``drone``, the two tables of phases and ``verdicts`` first. ``job_tracker`` and
``startd_tracker`` match the drones against the answers of schedds and collectors,
``roll_call`` finds the startds that have been missing for too long, and
``job_actions`` and ``strays`` decide what is done to jobs. ``orders`` holds the
operators' pauses and drains, and ``incidents`` counts what outlasts an outage.
"""
