"""The plan for making a deleted Node again. This only reads."""

from dataclasses import dataclass
from functools import partial

from nodelife.access import Access
from nodelife.azure.http.patience import patiently
from nodelife.core.errors import NodelifeError
from nodelife.core.model.answers import Exists, Unknown
from nodelife.core.model.machine import Machine
from nodelife.core.text import excerpt
from nodelife.history.record import Record, Snapshot
from nodelife.history.report import read_history
from nodelife.history.restorable import refusal_by_cluster, refusal_by_machine, refusal_by_record, restored
from nodelife.kube.cluster import NODES


class Refused(NodelifeError):
    def __init__(self, name: str, why: str) -> None:
        super().__init__(f"Cannot restore {excerpt(name)}: {why}")


@dataclass(frozen=True, slots=True)
class Plan:
    record: Record
    machine: Machine

    @property
    def node(self) -> Snapshot:
        return restored(self.record.node)


def plan_restore(access: Access, name: str) -> Plan:
    """From the newest record of that name. Raises Refused, or another NodelifeError."""
    history = read_history(access.kube, name)
    if history.unreadable:  # It may be the newest, and an older one would bring back older labels.
        raise Refused(name, f"its record {history.unreadable[0]} cannot be read.")
    if not history.records:
        raise Refused(name, "there is no record of it. Restart its kubelet, which registers the Node afresh.")
    return check(access, history.records[0])


def check(access: Access, record: Record) -> Plan:
    """Reads the machine and the Nodes as they are now. Raises Refused, or another NodelifeError."""
    name, machine_id = record.node.name, record.machine_id
    nodes, _ = NODES.read(access.kube)
    if name in nodes:
        raise Refused(name, "a Node of that name exists.")
    if why := refusal_by_record(record):
        raise Refused(name, why)
    assert machine_id
    answer = patiently(partial(access.azure.compute.get_machine, machine_id))
    if isinstance(answer, Unknown):
        raise Refused(name, f"its machine could not be read. {answer.message}")
    if why := refusal_by_machine(record, answer) or refusal_by_cluster(record, nodes.values()):
        raise Refused(name, why)
    assert isinstance(answer, Exists)
    return Plan(record, answer.machine)
