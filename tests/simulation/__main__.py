"""Run many histories: ``python -m tests.simulation COUNT [FIRST_SEED]``"""

import sys
import tempfile
from multiprocessing import Pool
from pathlib import Path

from tardis_resilient.testing.drones import SLEEPER

from .history import History, Violation


def violation_in(seed):
    """The violation in the history of this seed, with the faults before it"""
    with tempfile.TemporaryDirectory() as folder:
        (jdl := Path(folder, "drone.jdl")).write_text(SLEEPER)
        history = History(seed, jdl)
        try:
            history.run()
        except Violation as violation:
            return violation.check, "\n  ".join(
                [f"Seed {seed}: {violation}", *history.trace]
            )
    return None


if __name__ == "__main__":
    count, first = map(int, [*sys.argv[1:], "0"][:2])
    failed = 0
    with Pool() as pool:
        results = pool.imap(violation_in, range(first, first + count), chunksize=10)
        for done, result in enumerate(results, 1):
            if result:
                failed += 1
                print(result[1], flush=True)
            if done % 500 == 0 or done == count:
                print(f"{done} histories, {failed} with a violation", flush=True)
    sys.exit(bool(failed))
