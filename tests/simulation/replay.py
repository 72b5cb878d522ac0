"""Prints what happens in one schedule: `python -m tests.simulation.replay SEED [--whole]`.

A schedule that breaks an invariant is first cut down to what that takes, unless `--whole` is given.
"""

import sys
from dataclasses import replace

from tests.simulation.play import play
from tests.simulation.schedules import draw

_START = 1000


def shrink(schedule, still_fails):
    while smaller := next(filter(still_fails, _simpler(schedule)), None):
        schedule = smaller
    return schedule


def _simpler(schedule):
    steps = schedule.steps
    for index, step in enumerate(steps):
        following = [replace(later, wait=later.wait + step.wait) for later in steps[index + 1 : index + 2]]
        if len(steps) > 1:
            yield replace(schedule, steps=(*steps[:index], *following, *steps[index + 2 :]))
    for trait in schedule.traits:
        yield replace(schedule, traits=tuple(other for other in schedule.traits if other != trait))
    for name, plain in (("latency", 0.02), ("azure_latency", 0), ("api_latency", 0), ("cap", None)):
        if getattr(schedule, name) != plain:
            yield replace(schedule, **{name: plain})


def story(schedule, world):
    """Yields each event with its time."""
    moment = _START
    for step in schedule.steps:
        moment += step.wait
        target = world.machines[step.target % len(world.machines)].hostname
        yield moment, f"STEP {step.kind}: {target}, {step.seconds} s, variant {step.variant}"
    for name, times in world.heartbeats.items():
        for earlier, later in zip(times, [*times[1:], world.timeline.now], strict=True):
            if later - earlier > world.periods[name] + 1:
                yield earlier, f"{name} renews, and then not until {later:.2f}"
    for exchange in world.azure.exchanges:
        yield exchange.request.at, f"  {exchange}"
    for knocked in world.network.knocks:
        yield knocked.at, f"  {knocked.caller} knocks: {', '.join(f'{n} {a.how}' for n, a in knocked.answers.items())}"
    for write in world.writes:
        yield write.at, f"WRITE {write}, sent by {write.sending.replica} at {write.sending.at:.2f}"
    for replica in world.all_replicas:
        for at, line in zip(replica.log.times, replica.log, strict=True):
            yield at, f"    {replica.name} logs: {' '.join(str(value) for value in line.values())}"


def main(seed, *options):
    schedule = draw(int(seed))
    world, verdict = play(schedule)
    if verdict.breaches and "--whole" not in options:
        sentence = verdict.breaches[0][0]
        schedule = shrink(schedule, lambda smaller: sentence in dict(play(smaller)[1].breaches))
        world, verdict = play(schedule)
    print(replace(schedule, steps=()), f"wrong IDs: {sorted(world.wrong_ids)}")
    for at, line in sorted(story(schedule, world), key=lambda entry: entry[0]):
        print(f"{at:8.2f} {line}")
    for (harm, uid), grounds in verdict.harms.items():
        print(f"Live Node {uid} was {harm}: {grounds.excuse}.")
    for sentence, subject in verdict.breaches:
        print(f"BREACH {subject}: {sentence}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
