"""Plays many schedules, on every core: `python -m tests.simulation.soak COUNT [FIRST_SEED]`."""

import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import hypothesis

from tests.simulation.schedules import play, schedules

_BATCH = 1000


def play_batch(seed, size):
    tally = Counter()

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=size, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
    )
    @hypothesis.given(schedules)
    def holds(schedule):
        world, outside_the_model = play(schedule)
        tally.update(write.verb for write in world.writes)
        tally.update(
            {
                "schedules": 1,
                "schedules outside the fault model": bool(outside_the_model),
                "Azure reads": len(world.requests),
                "faulty answers": sum(exchange.outage is not None for exchange in world.azure.exchanges),
            }
        )

    holds()
    return tally


def main(count, first_seed=1):
    began, total, seeds = time.monotonic(), Counter(), range(first_seed, first_seed + -(-count // _BATCH))
    with ProcessPoolExecutor() as pool:
        for tally in pool.map(play_batch, seeds, [_BATCH] * len(seeds)):
            total += tally
            print(f"{total['schedules']:,} schedules hold", file=sys.stderr)
    print(f"Every invariant held, in {time.monotonic() - began:.0f} s.")
    for what, number in sorted(total.items()):
        print(f"{number:>12,} {what}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
