from nodelife.core.model.answers import Read
from nodelife.runtime.fitness import Fitness


def complaints(statuses=(), synced=lambda second: True, machines=5, code=""):
    """The seconds, of the first 200, in which the replica is unfit. Azure gives one status every ten seconds."""
    now, unfit = 0, []
    fitness, replies = Fitness(lambda: now), dict(zip(range(0, 200, 10), statuses, strict=False))
    for now in range(200):
        if now in replies:
            fitness.read_azure(Read("get-vm", f"vm-{now // 10 % machines}", replies[now], code, now, now))
        if fitness.complaint(is_synced=synced(now)):
            unfit.append(now)
    return unfit


def test_a_replica_is_unfit_from_45_seconds_without_watches_until_they_are_back():
    assert complaints(synced=lambda second: not 10 < second < 100) == list(range(56, 100))


def test_a_replica_that_azure_does_not_answer_for_two_minutes_gives_another_a_turn():
    assert complaints([0] * 20) == complaints([0] * 20, machines=1, code="SignInFailed") == list(range(130, 150))


def test_a_failure_that_every_replica_would_get_is_no_reason_to_step_down():
    assert complaints([500, 429, 403] * 7) == complaints([0] * 10 + [200] + [0] * 9) == []


def test_one_machine_whose_reads_always_hang_is_no_reason_to_step_down():
    assert complaints([0] * 20, machines=1) == []
