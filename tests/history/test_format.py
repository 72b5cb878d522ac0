"""Records that an earlier nodelife stored open whole. The fixtures are never changed."""

import json
from pathlib import Path

from msgspec.structs import replace

from nodelife.core.model.decision import Fate
from nodelife.core.model.node import Taint
from nodelife.history.record import Record, Request, Snapshot, Times, Verdict, decode_record, encode_record
from nodelife.history.store import RECORDS
from tests.support.records import install_records, specs

STORED = json.loads((Path(__file__).parent / "format-1.json").read_text())
MACHINE = (
    "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/virtualMachineScaleSets/batch/virtualMachines/7"
)
VM_ID, NEW_YEAR = "6d1c9a52-1e0f-4a7b-8c33-52d0e4b6f718", 1767225600
EXPECTED = Record(
    Snapshot(
        "batch000007",
        "0b9f4f0e-7c55-4d0b-9d1e-3f6a1c2b7a90",
        f"azure://{MACHINE}",
        VM_ID,
        {"kubernetes.azure.com/scalesetpriority": "spot"},
        (Taint("team", "NoSchedule", "batch"),),
        ("10.244.7.0/24",),
        cut=True,
    ),
    Fate.DELETED_BY_OTHER,
    dry_run=True,
    instance="exists",
    reason="MachineGone",
    message="Instance 7 of scale set batch no longer exists.",
    cause="Spot",
    audit=Verdict.WRONG,
    resource_id=MACHINE,
    vm_id=VM_ID,
    machine_state="running",
    times=Times(*(NEW_YEAR + seconds for seconds in (10, 20, 30, 40, 50, 60, 960, 961))),
    evidence=(
        Request(
            "second look",
            "get-instance",
            MACHINE,
            404,
            "NotFound",
            "a3c1e2d4-0000-4000-8000-000000000001",
            NEW_YEAR + 19,
        ),
    ),
    pods=("shop/db-0",),
    pod_count=3,
    disks=("pv-db-0",),
    disk_count=2,
)


def holds(spec, stored):
    """Fields may have been added."""
    return stored["node"].items() <= spec["node"].items() and (stored | {"node": spec["node"]}).items() <= spec.items()


def test_a_record_of_format_1_opens_whole():
    record = decode_record(STORED["spec"])

    assert record == EXPECTED
    assert record.node.record_name == STORED["metadata"]["name"]
    assert holds(encode_record(record), STORED["spec"])


def test_the_api_server_keeps_every_field_and_an_update_keeps_those_of_a_later_format(sandbox):
    store, spec = install_records(sandbox), STORED["spec"]
    later = spec | {
        "format": 2,
        "owner": "team",
        "node": spec["node"] | {"zone": "1"},
        "times": spec["times"] | {"rebooted": "2026-01-01T00:00:00Z"},
    }
    metadata = STORED["metadata"] | {"labels": {"reviewed": "yes"}}
    sandbox.api.post(f"{RECORDS}?fieldValidation=Strict", STORED | {"spec": later, "metadata": metadata})
    assert store.list() == [EXPECTED]

    store.add(replace(EXPECTED.outline(), audit=Verdict.RESOLVED))

    del later["times"]["foundMissing"]  # No record that is written holds both this and deletedByOther.
    assert holds(specs(sandbox)["batch000007"], later | {"audit": "resolved"})
    assert sandbox.api.get(RECORDS)["items"][0]["metadata"]["labels"] == {"reviewed": "yes"}
