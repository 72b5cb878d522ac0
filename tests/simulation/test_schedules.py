from tests.simulation.schedules import Schedule, Step, play
from tests.simulation.soak import play_batch


def test_no_schedule_harms_a_live_machine_strands_a_ghost_or_overspends():
    tally = play_batch(seed=0, size=500)

    assert all(tally[what] > 10 for what in ("evict", "delete", "taint", "untaint", "faulty answers"))
    assert tally["schedules outside the fault model"] < tally["schedules"] / 20


def test_starting_a_machine_that_was_replaced_does_not_pass_for_starting_its_successor():
    steps = [Step(0, "stop", 0, 3, 1), Step(0, "create", 0, 3, 0), Step(2, "stop", 0, 3, 0)]

    world, _ = play(Schedule((1, 0, 0, 0, 0), latency=0.02, seed=0, steps=steps))

    assert [write.verb for write in world.writes] == ["taint"]
