"""Records on a real API server, across the simulation's replicas and restarts."""

import pytest

from nodelife.controller.act.actor import Actor
from nodelife.core.model.decision import Fate
from nodelife.core.model.node import Taint
from nodelife.core.model.policy import Policy
from nodelife.history import archive
from nodelife.history.keeper import Keeping
from nodelife.history.record import Verdict
from nodelife.history.store import RECORDS
from tests.simulation.setups import logged, metric
from tests.support.records import install_records, record_of, store_of


@pytest.fixture
def store(sandbox, world):
    world.store, world.keeping = install_records(sandbox), Keeping(86400)
    return world.store


def records(store, *vms):
    by_name = {record.node.name: record for record in store.list()}
    return [by_name[vm.hostname] for vm in vms]


def test_the_next_leader_adds_to_the_record_and_the_audit_clears_it_on_proof(world, store):
    (vm,) = world.machines_under_watch(1)
    world.add_pod(vm, "db-0", disk=True)
    world.add_pod(vm, "agent", tolerates=True)
    world.delete(vm)
    world.run_for(25)
    world.stop_leader()
    (before,) = store.list()
    world.run_for(60)
    (record,) = store.list()
    assert (before.outcome, record.outcome, record.instance) == (Fate.RELEASED, Fate.DELETED, "gone")
    assert (record.times.silent, record.times.released) == (before.times.silent, before.times.released)
    assert (record.pods, record.pod_count, record.disks) == (("default/db-0", "default/agent"), 2, ("db-0",))
    assert record.evidence[:6] == before.evidence and len(record.evidence) > 6
    world.run_for(930)
    (audited,) = store.list()
    assert (audited.audit, audited.instance, audited.message) == (Verdict.CLEARED, "gone", record.message)
    assert [request.status for request in audited.evidence[-5:-2]] == [200, 404, 200]
    assert [(request.purpose, request.code) for request in audited.evidence[-2:]] == [("audit, knock", "nothing")] * 2


@pytest.mark.parametrize(("marks", "cordoned"), [({}, True), ({"nodelife.io/cordoned": "true"}, False)])
def test_a_record_keeps_the_annotations_and_an_operators_cordon_through_the_audit(world, store, marks, cordoned):
    (vm,) = world.machines_under_watch(1)
    world.cluster.change(vm.hostname, annotations=marks | {"owner": "batch"}, cordoned=True)
    world.delete_nodes(vm)
    world.run_for(20)
    (record,) = store.list()
    assert record.times.checked
    assert (record.node.annotations["owner"], record.node.cordoned, record.node.cut) == ("batch", cordoned, False)


def test_a_record_is_cut_to_its_limits_and_says_so(world, store):
    (vm,) = world.cloud.scale_set("large", 1)
    vm.hostname, vm.vm_id = ".".join(["n" * 59] * 4 + ["n" * 13]), "u" * 10_000
    labels, taints = {f"l{n}": "" for n in range(500)}, tuple(Taint(f"t{n}", "NoSchedule") for n in range(99))
    world.cluster.change(world.join([vm])[0].hostname, labels=labels, taints=taints)
    for number in range(300):
        world.add_pod(vm, f"app-{number}", disk=number < 90)
    world.start()
    world.delete(vm)
    world.run_for(30)
    (record,) = store.list()
    assert (len(record.pods), record.pod_count, len(record.disks), record.disk_count) == (110, 300, 64, 90)
    node = record.node
    assert (len(node.labels), len(node.taints), len(node.system_uuid), node.cut) == (100, 32, 100, True)


def test_records_yield_to_node_writes_but_not_for_ever(world, store, monkeypatch):
    vms = world.machines_under_watch(1)
    monkeypatch.setattr(Actor, "writing", True)
    world.delete_nodes(*vms)
    world.run_for(25)
    assert store.list() == []
    world.run_for(10)
    assert len(store.list()) == 1


def test_the_next_leader_resumes_the_audit_from_the_record(world, store):
    world.delete_nodes(*(vms := world.machines_under_watch(1)))
    world.run_for(300)
    world.stop_leader()
    assert [(r.audit, r.instance, r.vm_id) for r in store.list()] == [(Verdict.PENDING, "exists", vms[0].vm_id)]
    world.run_for(590)
    assert store.list()[0].audit is Verdict.PENDING
    world.run_for(50)
    world.stop_leader()
    world.run_for(60)
    assert (len(world.said("live machine without a Node")), store.list()[0].audit) == (1, Verdict.WRONG)
    assert [metric(world.leader, name) for name in ("live_machines_without_node", "wrong_deletions_total")] == [1, 0]
    world.join(vms)
    world.run_for(11)
    assert store.list()[0].audit is Verdict.RESOLVED


def test_what_happened_between_two_dry_runs_is_caught_up_on(world, store):
    world.dry_run = True
    vms = returned, removed, stopped = world.machines_under_watch(3)
    world.cloud.delete(returned, removed)
    stopped.power = "deallocated"
    world.run_for(30)
    world.kill_leader()
    world.delete_nodes(removed)
    world.create(returned)
    world.run_for(30)
    assert [record.outcome for record in records(store, *vms)] == ["returned", "deleted-by-other", "released"]
    assert records(store, removed)[0].times.deleted_by_other is None


def test_a_standby_records_only_the_deletions_that_the_leader_missed(world, store):
    vms = recorded, missed, marked = world.machines_under_watch(3)
    world.start()
    world.delete(recorded)
    world.run_for(70)
    world.kill_leader()
    world.cluster.change(marked.hostname, annotations={"nodelife.io/cordoned": "true"})
    world.delete_nodes(missed, marked)
    world.run_for(5)
    assert len(store.list()) == 1
    world.run_for(20)
    ours, theirs, unclear = records(store, *vms)
    assert (ours.outcome, theirs.node.cut, unclear.times.deleted_by_other) == ("deleted", False, None)
    assert world.said("deleted by someone else") == [missed.hostname]
    assert {record.audit for record in store.list()} == {Verdict.PENDING} and unclear.removed_at


def test_a_terminating_node_that_returns_is_on_record_as_deleted_and_judged_only_once_it_has_left(world, store):
    (vm,) = world.machines_under_watch(1)
    world.cluster.change(vm.hostname, finalizers=("example.invalid/hold",))
    world.mislead(vm, "delete")
    world.stall([vm], 0)
    world.run_for(1000)
    assert [(record.outcome, record.audit) for record in store.list()] == [("returned", "pending")]
    world.delete_nodes(vm)
    for seconds, audit in ((880, "pending"), (60, "wrong")):
        world.run_for(seconds)
        assert [(record.outcome, record.audit) for record in store.list()] == [("deleted", audit)]


@pytest.mark.parametrize(
    ("bind_by_uuid", "change", "is_bound"),
    [(True, {}, True), (False, {}, False), (True, {"uid": "new"}, False), (True, {"system_uuid": "new"}, False)],
)
def test_a_silent_k3s_node_gets_the_match_in_its_own_record(world, store, bind_by_uuid, change, is_bound):
    world.stall(vms := world.join(world.cloud.plain_vms("k3s", 1), provider_id="k3s://a"))
    node = {"uid": world.cluster.nodes["k3s-0"].uid, "provider_id": "k3s://a"} | change
    store.create(record_of(vms[0], Fate.DELETED, now=world.cluster.time(), dry_run=True, node=node))
    world.policy = Policy(bind_by_uuid=bind_by_uuid)
    world.start()
    world.run_for(20)
    assert world.cluster.nodes["k3s-0"].binding == (vms[0].id if is_bound else None)


def test_old_records_and_those_beyond_the_cap_are_dropped_but_an_open_finding_last(world, store, monkeypatch):
    monkeypatch.setattr(archive, "MOST_RECORDS", 3)
    vms = _, finding, oldest, kept = world.cloud.scale_set("old", 4)
    for vm, ago in zip(vms, (7200, 900, 600, 300), strict=True):
        store.create(record_of(vm, now=world.cluster.time(), ago=ago, audit=Verdict.WRONG if vm is finding else None))
    world.keeping = Keeping(3600)
    (newest,) = world.machines_under_watch(1)
    assert [record.node.name for record in store.list()] == [vm.hostname for vm in (finding, oldest, kept)]
    monkeypatch.setattr(store, "scan", None)  # It knows which to drop without listing them again.
    world.delete_nodes(newest)
    world.run_for(2)
    monkeypatch.undo()
    assert [record.node.name for record in store.list()] == [vm.hostname for vm in (finding, kept, newest)]
    world.run_for(5500)
    assert (store.list(), world.said("trouble with the records")) == ([], [])


def test_a_mangled_record_is_written_anew(world, sandbox, store):
    world.delete(*world.machines_under_watch(1))
    world.run_for(25)
    sandbox.api.patch(f"{RECORDS}/{store.list()[0].node.record_name}", {"spec": {"outcome": "vanished"}})
    world.run_for(60)
    assert [record.outcome for record in store.list()] == ["deleted"]


def test_records_that_nobody_asked_for_end_quietly_without_the_crd(world, sandbox):
    world.store, world.keeping = store_of(sandbox, "controller"), Keeping(86400, optional=True)
    world.delete_nodes(*world.machines_under_watch(1))
    world.run_for(1)
    world.leader.keeper.flush(lambda: pytest.fail("It waited for records that it does not keep."))
    assert not (world.said("trouble with the records") or world.leader.keeper.is_catching_up())
    assert sandbox.writes("noderecords") == []


@pytest.mark.parametrize(("user", "cause", "kept"), [("admin", "has no NodeRecord", 20), ("guest", "may not list", 0)])
def test_a_missing_crd_or_right_is_one_warning_and_the_records_follow_once_it_is_there(
    world, sandbox, user, cause, kept
):
    world.store, world.keeping = store_of(sandbox, user), Keeping(86400)
    world.cloud.delete(*world.machines_under_watch(20))
    world.run_for(600)
    store = install_records(sandbox)
    world.run_for(310)
    (warning,) = world.said("trouble with the records")
    assert (cause in warning, len(store.list()), len(logged(world, "no more trouble with the records"))) == (
        True,
        kept,
        kept > 0,
    )
