"""Records on a real API server, across replicas and restarts, by a clock that the test turns."""

import time

import pytest
from msgspec.structs import replace

from nodelife.controller.act.actor import Actor
from nodelife.core.model.answers import Entry, Read
from nodelife.core.model.node import Taint
from nodelife.core.model.reasons import Reason
from nodelife.history import archive
from nodelife.history.merge import merge
from nodelife.history.record import Fate, Record, Times, Verdict
from nodelife.history.store import RECORDS
from tests.history.bench import Replica
from tests.support.records import install_records, record_of, store_of


@pytest.fixture
def store(sandbox):
    return install_records(sandbox)


@pytest.fixture
def node(world):
    return world.join(world.cloud.scale_set("pool", 1)[0])


def proof(world, request_id="one", reads=1):
    at, silent_since = world.steady, world.now().cluster - 6
    denials = [Read("get-instance", "/id", 404, "NotFound", at, at, f"{request_id}{n}") for n in range(reads)]
    entries = tuple(Entry(read, "second look") for read in denials)
    return {"instance": "gone", "reason": Reason.MACHINE_GONE, "silent_since": silent_since, "reads": entries}


def test_the_next_leader_adds_to_the_record_and_loses_nothing(world, store, node):
    first = Replica(world, store)
    first.tell("releasing", node, **proof(world))
    first.release(node, ["shop/db-0"], ["pv-0"])
    world.run_for(20)
    first.stop()
    (before,) = store.list()

    second = Replica(world, store)
    second.tell("releasing", node, **proof(world, "two"))
    second.release(node, ["shop/web"])
    second.tell("deleted", node, **proof(world, "two"))
    world.run_for(2)

    (record,) = store.list()
    assert (before.outcome, record.outcome, record.instance) == (Fate.RELEASED, Fate.DELETED, "gone")
    assert (record.times.silent, record.times.released) == (before.times.silent, before.times.released)
    assert record.times.deleted - record.times.released in (20, 21)
    assert (record.pods, record.pod_count, record.disks) == (("shop/db-0", "shop/web"), 2, ("pv-0",))
    assert [request.request_id for request in record.evidence] == ["one0", "two0"]


def test_a_late_dry_run_replica_undoes_no_return_and_no_real_deletion(world, store, node):
    prompt, late = Replica(world, store, dry_run=True), Replica(world, store, dry_run=True)
    late.stop()
    for replica in (prompt, late):
        replica.tell("releasing", node, **proof(world))
    world.run_for(5)
    prompt.tell("returned", node)
    world.run_for(2)
    world.replicas.append(late)
    world.run_for(2)
    assert [(r.outcome, r.instance, r.reason, r.dry_run) for r in store.list()] == [
        ("returned", "unknown", "MachineGone", True)
    ]

    live = Replica(world, store)
    prompt.tell("deleted_by_other", node)
    world.run_for(1)
    live.tell("deleted", node, **proof(world))
    world.run_for(1)
    late.tell("deleted_by_other", node)
    world.run_for(1)
    assert [(r.outcome, r.dry_run, r.times.deleted_by_other) for r in store.list()] == [("deleted", False, None)]


def test_a_dry_runs_evidence_is_told_once_and_gives_way_to_the_real_proof(world, store, node):
    for name in ("one", "two", "three"):
        Replica(world, store, dry_run=True).tell("releasing", node, **proof(world, name, reads=2))
        world.run_for(2)
    assert [request.request_id for request in store.list()[0].evidence] == ["three0", "three1"]

    Replica(world, store).tell("releasing", node, **proof(world, "live"))
    world.run_for(2)
    assert [request.request_id for request in store.list()[0].evidence] == ["live0"]


@pytest.mark.parametrize(
    ("reasons", "came_back"),
    [(["Stopped", "Stopped"], False), (["Gone", "Stopped"], True), (["Stopped", "Gone"], True)],
)
def test_only_a_node_that_was_taken_for_gone_counts_as_having_come_back(world, store, node, reasons, came_back):
    replica = Replica(world, store)
    for reason in reasons:
        replica.tell("releasing", node, reason=Reason(f"Machine{reason}"))
        world.run_for(2)
        replica.tell("returned", node)
        world.run_for(2)
    replica.tell("deleted", node, **proof(world))
    world.run_for(2)

    assert [record.came_back for record in store.list()] == [came_back]


@pytest.mark.parametrize(("marks", "cordoned"), [({}, True), ({"nodelife.io/cordoned": "true"}, False)])
def test_a_record_keeps_the_annotations_and_an_operators_cordon_through_the_audit(world, store, marks, cordoned):
    Replica(world, store)
    world.delete_nodes(world.cloud.scale_set("pool", 1), annotations=marks | {"owner": "batch"}, cordoned=True)
    world.run_for(20)

    (record,) = store.list()
    assert record.times.checked
    assert (record.node.annotations["owner"], record.node.cordoned, record.node.cut) == ("batch", cordoned, False)


def test_a_record_is_cut_to_its_limits_and_says_so(world, store):
    labels, taints = {f"l{n}": "" for n in range(500)}, tuple(Taint(f"t{n}", "NoSchedule") for n in range(99))
    vm = world.cloud.scale_set("pool", 1)[0]
    vm.hostname = ".".join(["n" * 59] * 4 + ["n" * 13])
    node, replica = world.join(vm, labels=labels, taints=taints, system_uuid="u" * 10_000), Replica(world, store)
    replica.tell("releasing", node, **proof(world, reads=99), message="m" * 10_000)
    for batch in range(3):
        replica.release(node, [f"shop/{batch}-{n}" for n in range(100)], [f"pv-{batch}-{n}" for n in range(30)])
        world.run_for(1)

    (record,) = store.list()
    assert (len(record.pods), record.pod_count, len(record.disks), record.disk_count) == (110, 300, 64, 90)
    assert (len(record.node.labels), len(record.node.taints), record.node.cut) == (100, 32, True)
    assert (len(record.evidence), record.evidence[-1].request_id, len(record.message)) == (24, "one98", 500)


def test_records_yield_to_node_writes_but_not_for_ever(world, store, node, monkeypatch):
    replica = Replica(world, store)
    monkeypatch.setattr(Actor, "writing", True)
    replica.tell("releasing", node)
    replica.turn()
    world.run_for(25)
    assert store.list() == []
    world.run_for(10)
    assert len(store.list()) == 1


def test_the_next_leader_resumes_the_audit_from_the_record(world, store):
    first = Replica(world, store)
    world.delete_nodes(vms := world.cloud.scale_set("pool", 1))
    world.run_for(300)
    first.stop()
    assert [(r.audit, r.instance, r.vm_id) for r in store.list()] == [(Verdict.PENDING, "exists", vms[0].vm_id)]

    second = Replica(world, store)
    world.run_for(590)
    assert second.warnings() == []
    world.run_for(50)
    second.stop()
    assert (len(second.warnings()), store.list()[0].audit) == (1, Verdict.WRONG)

    third = Replica(world, store)
    world.run_for(60)
    assert (third.metric("live_machines_without_node"), third.metric("wrong_deletions_total")) == (1, 0)
    world.join(vms[0], "second")
    world.run_for(3)
    assert store.list()[0].audit is Verdict.RESOLVED


def test_what_happened_between_two_dry_runs_is_caught_up_on(world, store):
    vms = _, removed, silent = world.cloud.scale_set("pool", 3)
    first = Replica(world, store, dry_run=True)
    for vm in vms:
        first.tell("releasing", world.join(vm), **proof(world))
    world.run_for(60)
    first.stop()

    world.silent.add(silent.hostname)
    world.cloud.delete(removed)
    world.remove(removed.hostname)
    Replica(world, store, dry_run=True)
    world.run_for(15)

    records = {record.node.name: record for record in store.list()}
    assert [records[vm.hostname].outcome for vm in vms] == ["returned", "deleted-by-other", "released"]
    assert records[removed.hostname].times.deleted_by_other is None


def test_a_standby_records_only_the_deletions_that_the_leader_missed(world, store):
    recorded, missed, marked = world.cloud.scale_set("pool", 3)
    leader, standby = Replica(world, store), Replica(world, store, leads=False)
    leader.delete(world.join(recorded))
    world.run_for(5)
    leader.stop()
    world.delete_nodes([missed], labels={"team": "batch"})
    world.delete_nodes([marked], annotations={"nodelife.io/cordoned": "true"})
    world.run_for(15)
    assert len(store.list()) == 1

    standby.leads = True
    world.run_for(5)

    records = {record.node.name: record for record in store.list()}
    assert (records[recorded.hostname].outcome, records[missed.hostname].node.labels) == ("deleted", {"team": "batch"})
    assert records[marked.hostname].times.deleted_by_other is None and records[marked.hostname].removed_at
    assert [line["node"] for line in standby.log if line["event"] == "deleted by someone else"] == [missed.hostname]
    assert {record.audit for record in records.values()} == {Verdict.PENDING}


def test_a_terminating_node_that_returns_is_on_record_as_deleted_only_once_it_has_left(world, store):
    replica, (vm,) = Replica(world, store), world.cloud.scale_set("pool", 1)
    replica.delete(node := world.join(vm, finalizers=("example.invalid/hold",)))
    world.run_for(5)
    replica.tell("returned", node)
    world.run_for(1000, step=1)
    assert [(record.outcome, record.audit) for record in store.list()] == [("returned", "pending")]

    world.remove(node.name)
    world.run_for(1000, step=1)
    assert [(record.outcome, record.audit) for record in store.list()] == [("deleted", "wrong")]


def test_a_cleared_deletion_has_its_witnesses_and_knocks_on_record(world, store):
    world.add_witness()
    replica, vms = Replica(world, store), world.cloud.scale_set("pool", 2)
    world.tell("releasing", node := world.join(vms[0]), reason=Reason.MACHINE_GONE, message="As it was told.")
    replica.delete(node)
    world.cloud.delete(vms[0])
    world.run_for(930, step=1)

    (record,) = store.list()
    assert (record.audit, record.instance, record.message) == (Verdict.CLEARED, "gone", "As it was told.")
    assert [request.status for request in record.evidence[1:4]] == [200, 404, 200]
    assert [(request.purpose, request.code) for request in record.evidence[4:]] == [("audit, knock", "nothing")] * 2


@pytest.mark.parametrize(
    ("bind_by_uuid", "change", "is_bound"),
    [(True, {}, True), (False, {}, False), (True, {"uid": "new"}, False), (True, {"system_uuid": "new"}, False)],
)
def test_a_silent_k3s_node_gets_the_match_in_its_own_record(world, store, bind_by_uuid, change, is_bound):
    (vm,) = world.cloud.plain_vms("k3s", 1)
    node = world.join(vm, provider_id="k3s://a")
    world.silent.add(node.name)
    store.create(record_of(vm, Fate.DELETED, dry_run=True, node={"uid": node.uid, "provider_id": "k3s://a"} | change))

    replica = Replica(world, store, bind_by_uuid=bind_by_uuid)
    world.run_for(20)

    assert replica.view.states[node.name].node.binding == (vm.id if is_bound else None)


def test_a_match_does_not_pass_to_a_machine_that_takes_the_node_over(world):
    (vm,) = world.cloud.plain_vms("k3s", 1)
    stored = record_of(vm, Fate.RELEASED, node={"provider_id": "k3s://a"})
    news = Record(replace(stored.node, system_uuid="new"), Fate.RETURNED, times=Times(updated=time.time()))

    assert merge(stored, news).machine_id is None


def test_old_records_and_those_beyond_the_cap_are_dropped_but_an_open_finding_last(world, store, monkeypatch):
    monkeypatch.setattr(archive, "MOST_RECORDS", 3)
    expired, finding, oldest, kept, newest = world.cloud.scale_set("pool", 5)
    store.create(record_of(expired, ago=7200))
    store.create(record_of(finding, ago=900, audit=Verdict.WRONG))
    store.create(record_of(oldest, ago=600))
    store.create(record_of(kept, ago=300))
    replica = Replica(world, store, ttl=3600)
    world.run_for(2)
    assert [record.node.name for record in store.list()] == [vm.hostname for vm in (finding, oldest, kept)]

    monkeypatch.setattr(store, "scan", None)  # It knows which to drop without listing them again.
    replica.tell("returned", world.join(newest))
    world.run_for(2)
    monkeypatch.undo()
    assert [record.node.name for record in store.list()] == [vm.hostname for vm in (finding, kept, newest)]
    assert not [line for line in replica.warnings() if "records" in line["event"]]
    world.run_for(4300, step=5)
    assert store.list() == []


def test_a_mangled_record_is_written_anew(world, sandbox, store, node):
    replica = Replica(world, store)
    replica.tell("releasing", node)
    world.run_for(1)
    sandbox.api.patch(f"{RECORDS}/{store.list()[0].node.record_name}", {"spec": {"outcome": "vanished"}})
    replica.tell("deleted", node)
    world.run_for(1)

    assert [record.outcome for record in store.list()] == ["deleted"]


def test_records_that_nobody_asked_for_end_quietly_without_the_crd(world, sandbox, node):
    replica = Replica(world, store_of(sandbox, "controller"), optional=True)
    replica.tell("releasing", node)
    replica.keeper.flush(lambda: world.run_for(0.5))

    assert (replica.warnings(), replica.keeper.is_catching_up(), sandbox.writes("noderecords")) == ([], False, [])
    assert world.steady < 2


def test_a_missing_crd_or_right_is_one_warning_and_the_records_follow_once_it_is_there(world, sandbox):
    admin, guest = (Replica(world, store_of(sandbox, user), dry_run=True) for user in ("admin", "guest"))
    world.run_for(20)
    for vm in world.cloud.scale_set("pool", 20):
        world.tell("releasing", world.join(vm))
    world.run_for(1000, step=5)

    store = install_records(sandbox)
    world.run_for(310)

    assert [line["error"] for line in admin.warnings() + guest.warnings()] == [
        "The cluster has no NodeRecord resource: install manifests/history/crd.yaml.",
        "This identity may not list noderecords.nodelife.io.",
    ]
    assert len(store.list()) == 20
    assert admin.log[-1]["event"] == "no more trouble with the records"
