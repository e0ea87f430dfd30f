"""Run many histories: ``python -m tests.simulation [controlled] COUNT [FIRST_SEED]``"""

import sys
from multiprocessing import Pool

from . import controlled, history

if __name__ == "__main__":
    play, numbers = history.play, sys.argv[1:]
    if numbers[0] == "controlled":
        play, numbers = controlled.play, numbers[1:]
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
