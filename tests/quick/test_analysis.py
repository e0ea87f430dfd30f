"""The short of ``condor_q -better-analyze``, for pools that the real tests lack"""

from tardis_resilient.condor.analysis import shorten

TABLE = """
Job 2.000 defines the following attributes:

    RequestDisk = 1024 (kb)
    RequestMemory = 9000 (mb)

Step    Matched  Condition
-----  --------  ---------
[0]          40  TARGET.Memory >= RequestMemory
[1]          12  split(Name)[0] == "gpu"
[2]           {}  [0] && [1]
[3]           {}  HasQuark is true
[4]           0  [2] && [3]

002.000:  Run analysis summary ignoring user priority.  Of 52 machines,
     {} are rejected by your job's requirements
      0 reject your job because of their own requirements
"""


def test_conditions_that_fail_only_together_are_written_out():
    assert shorten(TABLE.format(0, 9, 52) + "   No machines matched the jobs's") == [
        'No slot matches (TARGET.Memory >= RequestMemory) && (split(Name)[0] == "gpu"),'
        " where RequestMemory = 9000 (mb).",
        "Of 52 machines, 52 are rejected by your job's requirements.",
    ]


def test_no_condition_is_blamed_while_some_slots_match():
    busy = "      3 match but are serving other users\n"
    limit = "Reason for last match failure: concurrency limit \x1bfoo reached \n"
    assert shorten(TABLE.format(3, 0, 49) + busy + limit) == [
        "Of 52 machines, 49 are rejected by your job's requirements.",
        "Of 52 machines, 3 match but are serving other users.",
        r"Reason for last match failure: concurrency limit \x1bfoo reached.",
    ]


def test_other_output_gives_nothing():
    assert shorten("Welcome to the login node\n-- Schedd: s : <1.2.3.4:9618>\n") == []
