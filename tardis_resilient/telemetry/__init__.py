"""Turns the core's decisions and state into log lines and metrics.

``catalogue`` says what to make of each reason, and ``phrases`` fills in its texts.
``log``, ``counters`` and the command ``why`` follow the catalogue. ``post_mortems``
logs the details of broken drones. ``metrics`` declares all metrics, and ``gauges``
connects the gauges to the core.

Import nothing here: ``why`` uses the catalogue, and must not load aioprometheus.
"""
