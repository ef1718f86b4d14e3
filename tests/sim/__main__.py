"""`python -m tests.sim COUNT [FIRST_SEED]`: play that many histories on every core."""

import gc
import multiprocessing
import sys
import time

from tests.sim import histories

PROGRESS_EVERY, MAX_REPORTED = 500, 3


def play(seed):
    return seed, histories.failure(histories.draw(seed))


def main(count, first=0):
    gc.freeze()  # or each collection would go through all that the imports have made
    started, failed = time.monotonic(), {}
    with multiprocessing.Pool() as pool:
        for done, (seed, problem) in enumerate(pool.imap(play, range(first, first + count), 10), 1):
            if problem:
                failed[seed] = problem
                print(f"seed {seed}: {problem}", flush=True)
            if done % PROGRESS_EVERY == 0 or done == count:
                took = time.monotonic() - started
                print(
                    f"{done} histories, {len(failed)} with a wrong or stuck verdict, {took:.0f} s", flush=True
                )
    for seed in list(failed)[:MAX_REPORTED]:
        print(f"\n{histories.report(histories.draw(seed))}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
