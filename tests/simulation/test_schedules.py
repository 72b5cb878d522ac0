from tests.simulation.soak import play_batch


def test_no_schedule_harms_a_live_machine_strands_a_ghost_or_overspends():
    tally = play_batch(seed=0, size=500)

    assert all(tally[what] > 10 for what in ("evict", "delete", "taint", "untaint", "faulty answers"))
    assert tally["schedules outside the fault model"] < tally["schedules"] / 20
