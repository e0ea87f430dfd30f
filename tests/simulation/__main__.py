"""Run many histories: ``python -m tests.simulation [KIND] COUNT [FIRST_SEED]``

``KIND`` is ``controlled`` or ``accounted``.
"""

import sys
from multiprocessing import Pool

from . import accounted, controlled, history

if __name__ == "__main__":
    play, numbers = history.play, sys.argv[1:]
    if kind := {"controlled": controlled, "accounted": accounted}.get(numbers[0]):
        play, numbers = kind.play, numbers[1:]
    count, first = map(int, [*numbers, "0"][:2])
    failed = 0
    with Pool() as pool:
        results = pool.imap(play, range(first, first + count), chunksize=10)
        for done, (_, violation) in enumerate(results, 1):
            if violation:
                failed += 1
                print(violation[1], flush=True)
            if done % 500 == 0 or done == count:
                print(f"{done} histories, {failed} with a violation", flush=True)
    sys.exit(bool(failed))
