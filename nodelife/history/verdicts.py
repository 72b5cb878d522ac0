"""Judges a deleted Node by what Azure then says of its machine."""

from msgspec.structs import replace

from nodelife.core.model.answers import Exists, Gone
from nodelife.core.model.machine import Machine, vm_ids_for
from nodelife.history.causes import WHOLE_SCALE_SET
from nodelife.history.record import Record, Verdict

AUDIT_AFTER = 900.0  # Scale-ins and upgrades delete the Node first, and are done with the machine well within this.


def is_running(machine: Machine) -> bool:
    return machine.power == "running" and machine.provisioning != "deleting"


def with_answer(record: Record, answer: Exists | Gone, at: float) -> Record:
    """The record, with what Azure said at that time. A new machine under the same ID means that the Node's is gone."""
    record = replace(record, times=replace(record.times, checked=at, updated=at))
    if isinstance(answer, Gone):
        cause = record.cause or WHOLE_SCALE_SET * answer.whole_scale_set
        return replace(record, instance="gone", machine_state="", cause=cause)
    machine = answer.machine
    if not _is_the_nodes(record, machine):
        return replace(record, instance="gone", machine_state="replaced by another machine")
    return replace(record, instance="exists", machine_state=machine.state, vm_id=machine.vm_id)


def may_be_running(record: Record, answer: Exists | Gone) -> bool:
    """A list of VMs has no power states, so this errs towards yes."""
    if isinstance(answer, Gone) or not _is_the_nodes(record, answer.machine):
        return False
    return answer.machine.provisioning != "deleting" and not answer.machine.is_shut_down


def verdict_on(record: Record, answer: Exists | Gone, *, may_wait: bool) -> Verdict:
    """For a machine that has no Node once the wait is over. One that is being changed is given more time."""
    was_wrong = record.audit is Verdict.WRONG
    if isinstance(answer, Exists) and may_be_running(record, answer):
        machine = answer.machine
        is_unclear = machine.in_transition or machine.power is None
        if is_unclear and (was_wrong or may_wait):
            return record.audit or Verdict.PENDING
        if is_running(machine):
            return Verdict.WRONG
    return closed(record)


def closed(record: Record) -> Verdict:
    """The verdict once there is no running machine without a Node."""
    return Verdict.RESOLVED if record.audit is Verdict.WRONG else Verdict.CLEARED


def _is_the_nodes(record: Record, machine: Machine) -> bool:
    if record.is_of(machine):
        return True
    # With no vmId to go by, the first machine that is found under the ID is taken for the Node's.
    return not record.vm_id and not vm_ids_for(record.node.system_uuid) and record.times.deleted_by_other is not None
