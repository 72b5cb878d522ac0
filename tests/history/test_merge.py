"""News comes twice, late, and from dry runs. The record must not depend on who wrote last."""

import functools

import pytest

from nodelife.core.model.decision import Fate
from nodelife.history.merge import merge
from nodelife.history.record import Record, Request, Snapshot, Times
from nodelife.sandbox.cloud import Vm

NODE = Snapshot("node", "uid", "k3s://node", "uuid")


def news(fate, at, proof="", **fields):
    evidence = tuple(Request("second look", request_id=f"{proof}{number}") for number in range(2 * bool(proof)))
    times = Times(updated=at, **{fate.name.lower(): at})
    return Record(NODE, fate, times=times, evidence=evidence, **{"reason": "MachineGone"} | fields)


def merged(*all_news):
    return functools.reduce(merge, all_news, None)


def test_a_late_dry_run_replica_undoes_no_return_and_no_real_deletion():
    released, by_other = news(Fate.RELEASED, 1, dry_run=True, instance="gone"), news(Fate.DELETED_BY_OTHER, 7)
    returned = merged(released, news(Fate.RETURNED, 5, dry_run=True, reason="KubeletReturned"), released)
    assert (returned.outcome, returned.instance, returned.reason) == ("returned", "unknown", "MachineGone")
    deleted = merged(returned, by_other, news(Fate.DELETED, 8), news(Fate.DELETED_BY_OTHER, 9, dry_run=True))
    assert (returned.dry_run, deleted.dry_run, deleted.outcome, deleted.times.deleted_by_other) == (
        True,
        False,
        "deleted",
        None,
    )


def test_a_dry_runs_evidence_is_told_once_and_gives_way_to_the_real_proof():
    rehearsed = merged(*(news(Fate.RELEASED, at, name, dry_run=True) for at, name in enumerate("abc", 1)))
    real = merged(rehearsed, news(Fate.RELEASED, 4, "live"))
    assert [request.request_id for request in rehearsed.evidence + real.evidence] == ["c0", "c1", "live0", "live1"]


@pytest.mark.parametrize("reasons", [("Stopped", "Stopped"), ("Gone", "Stopped"), ("Stopped", "Gone")])
def test_only_a_node_that_was_taken_for_gone_counts_as_having_come_back(reasons):
    story = [(fate, f"Machine{reason}") for reason in reasons for fate in (Fate.RELEASED, Fate.RETURNED)]
    record = merged(
        *(news(fate, at, reason=reason) for at, (fate, reason) in enumerate(story, 1)), news(Fate.DELETED, 9)
    )
    assert record.came_back == ("Gone" in reasons)


def test_a_long_story_keeps_its_first_and_its_last_requests():
    evidence = merged(*(news(Fate.RELEASED, at, f"{at}-") for at in range(1, 50))).evidence
    assert (len(evidence), evidence[0].request_id, evidence[-1].request_id) == (24, "1-0", "49-1")


def test_a_match_does_not_pass_to_a_machine_that_takes_the_node_over():
    stored = news(Fate.RELEASED, 1, resource_id=Vm("vm", "vm").id)
    taken_over = Record(Snapshot("node", "uid", system_uuid="new"), Fate.RETURNED, times=Times(updated=2))
    assert stored.machine_id and merged(stored, taken_over).machine_id is None
