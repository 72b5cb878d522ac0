"""`nodelife history`, on records that are already there."""

import subprocess
import time

import pytest

from nodelife.core.model.decision import Fate
from nodelife.history.record import Verdict
from nodelife.history.report import History
from nodelife.history.store import RECORDS
from nodelife.sandbox.binaries import find_program
from nodelife.sandbox.cloud import Cloud
from tests.support.records import install_records, record_of

DAY = 86400


def words(run):
    return " ".join(run.stdout.split())


def test_history_opens_with_what_tells_whether_to_go_live(sandbox):
    store, vms = install_records(sandbox), sandbox.cloud.scale_set("pool", 6)
    rehearsed = {"dry_run": True, "instance": "gone", "pods": ("shop/web",), "pod_count": 2}
    for vm, lead in zip(vms, (30, 40, 600), strict=False):
        store.create(record_of(vm, times={"released": lead}, cause="Spot", **rehearsed))
    store.create(record_of(vms[3], Fate.RETURNED, ago=3 * 86400, times={"released": 20}, dry_run=True))
    store.create(record_of(vms[4], ago=7200, dry_run=True, instance="exists", audit=Verdict.WRONG))

    table, report = sandbox.nodelife("history", PYTHONPROFILEIMPORTTIME="1"), sandbox.report("history")
    recent = sandbox.nodelife("history", "--since=2d12h", "--cloud-config=/nowhere")

    assert (
        "would have released 4 Nodes, with 6 pods and 0 disks: - 3 turned out gone. - 1 came back: pool000003. "
        "- Someone else then deleted 3, and nodelife was 40s sooner (the median; from 30s to 10m)."
    ) in words(table)
    assert "still running: pool000004" in words(table)
    assert "Before going live, look at `nodelife history pool000003`" in words(table)
    assert "0 came back" in recent.stdout and "Before going live, look at" in recent.stdout
    assert [(r["name"], r["providerID"], r["outcome"], r["instance"], r["dryRun"]) for r in report["records"][3:]] == [
        ("pool000004", vms[4].provider_id, "deleted-by-other", "exists", True),
        ("pool000003", vms[3].provider_id, "returned", "unknown", True),
    ]
    assert report["summary"]["wouldRelease"]["medianSecondsSooner"] == 40
    assert "nodelife.history.store" in table.stderr and "azure.core" not in table.stderr
    assert sandbox.arm.requests == []

    kubectl = [find_program("kubectl"), f"--kubeconfig={sandbox.kubeconfig}", "get", "noderecords"]
    listed = subprocess.run(kubectl, env=sandbox.environment, capture_output=True, text=True, check=True).stdout
    assert listed.splitlines()[1].split()[1:6] == ["deleted-by-other", "true", "gone", "Spot", "2"]


@pytest.mark.parametrize(
    ("nodes", "ago", "audit", "verdict", "proved_right"),
    [
        (1, 2 * DAY, None, "too-little", 1),
        (50, 3600, Verdict.CLEARED, "too-little", 50),
        (5, 60, None, "too-little", 0),
        (5, 2 * DAY, Verdict.PENDING, "too-little", 0),
        (5, 2 * DAY, Verdict.CLEARED, "fine", 5),
    ],
)
def test_going_live_takes_five_releases_that_proved_right_and_a_day(nodes, ago, audit, verdict, proved_right):
    fields = {"ago": ago, "audit": audit, "dry_run": True, "instance": "gone"}
    records = [record_of(vm, Fate.RELEASED, **fields) for vm in Cloud().scale_set("pool", nodes)]

    trial = History(records, [], time.time()).trial

    assert (trial.verdict, trial.borne_out) == (verdict, proved_right)


def test_stopped_machines_and_drains_are_shown_and_one_release_is_too_little(sandbox):
    store, (stopped, drained) = install_records(sandbox), sandbox.cloud.scale_set("pool", 2)
    store.create(record_of(stopped, Fate.RELEASED, ago=7200, dry_run=True, instance="exists", reason="MachineStopped"))
    store.create(record_of(drained, Fate.DRAINED, dry_run=True, drained_pods=("shop/web",), drained_pod_count=1))

    text = words(sandbox.nodelife("history"))

    assert "would have drained 1 Node on Azure's notice, with 1 pod." in text and "would drain" in text
    assert "1 had a stopped machine: pool000000." in text
    assert "In 2h of records, the dry run has 1 release that proved right. That is too little" in text


def test_history_tells_no_records_from_no_resource_and_no_right(sandbox):
    assert "install manifests/history/crd.yaml" in sandbox.nodelife("history", expect=1).stderr
    install_records(sandbox)

    assert sandbox.nodelife("history").stdout.startswith("No records.")
    guest = f"--kubeconfig={sandbox.plane.kubeconfig('guest')}"
    assert "may not list noderecords" in sandbox.nodelife("history", guest, expect=1).stderr


def test_a_mangled_record_is_named_and_breaks_nothing(sandbox):
    store, (sound, mangled) = install_records(sandbox), sandbox.cloud.scale_set("pool", 2)
    store.create(record_of(sound, reason="\x1b[2J", message="forged\nline"))
    store.create(record := record_of(mangled))
    sandbox.api.patch(f"{RECORDS}/{record.node.record_name}", {"spec": {"outcome": "vanished"}})
    for number, times in enumerate(({}, {"deleted": "0001-01-01T00:00:00Z", "updated": "9999-12-31T23:59:59-23:00"})):
        spec = {"format": 1, "outcome": "deleted", "node": {"name": sound.hostname, "uid": "u"}, "times": times}
        body = {"apiVersion": "nodelife.io/v1", "kind": "NodeRecord", "metadata": {"name": f"odd-{number}"}}
        sandbox.api.post(RECORDS, body | {"spec": spec | {"evidence": [{}]}})

    assert f"cannot be read: {record.node.record_name}" in words(sandbox.nodelife("history"))
    assert r"\x1b[2J: forged\nline" in sandbox.nodelife("history", sound.hostname).stdout
    assert len(sandbox.report("history")["records"]) == 3
    assert "cannot be read" in sandbox.nodelife("restore", mangled.hostname, "--yes", expect=1).stderr
