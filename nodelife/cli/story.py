"""How one record is shown, as a story and as JSON."""

from nodelife.cli.screen import Screen
from nodelife.core.model.answers import Read
from nodelife.core.text import count, format_duration, format_timestamp
from nodelife.history.causes import describe_cause
from nodelife.history.record import Fate, Record, Request, Verdict

LABEL_WIDTH = 12
_MACHINE = {"gone": "Gone", "exists": "It exists"}
_AUDIT = {
    None: "",
    Verdict.PENDING: "Not yet judged: the machine is read again some minutes after the deletion.",
    Verdict.CLEARED: "Cleared: the deletion left no running machine without a Node.",
    Verdict.WRONG: "Wrong deletion: the machine still runs, and has no Node.",
    Verdict.RESOLVED: "The deletion was wrong. Since then the Node has come back, or the machine has stopped running.",
}


def record_json(record: Record) -> dict[str, object]:
    """The stored fields, with the Node's at the top as in the other reports."""
    from nodelife.history.record_format import encode_record

    spec = encode_record(record)
    del spec["format"]
    fields: dict[str, object] = spec.pop("node") | spec | {"record": record.node.record_name}
    return fields


def outcome_words(record: Record) -> str:
    if record.dry_run and record.outcome in (Fate.RELEASED, Fate.DELETED):
        return "would release" if record.outcome is Fate.RELEASED else "would delete"
    return record.outcome


def print_story(screen: Screen, record: Record, now: float) -> None:
    node = record.node
    sections = {
        "Node": [f"{node.name} (UID {node.uid})"],
        "ProviderID": [node.provider_id or record.resource_id or "None."],
        "Outcome": [f"{outcome_words(record)}, {format_duration(now - record.happened_at)} ago"],
        "Story": [f"{format_timestamp(at)}  {text}" for at, text in _timeline(record)],
        "Decision": [f"{record.reason}: {record.message}"] if record.reason else [],
        "Cause": [describe_cause(record.cause)],
        "Azure": [_request(number, request) for number, request in enumerate(record.evidence, 1)] or ["Not asked."],
        "Machine": [_machine(record)],
        "Pods": [_names(record.pods, record.pod_count, record)],
        "Disks": [_names(record.disks, record.disk_count, record)],
        "Audit": [_audit(record)],
        "Next": [_next_step(record)],
    }
    for label, lines in sections.items():
        screen.labelled(label, lines, LABEL_WIDTH)


def _timeline(record: Record) -> list[tuple[float, str]]:
    times, did = record.times, "nodelife would have" if record.dry_run else "nodelife"
    delay = f", {format_duration(times.released - times.silent)} later" if times.released and times.silent else ""
    was_heartbeating = times.silent is None and not record.acted_at
    events = (
        (times.silent, "The Node fell silent."),
        (times.released, f"{did} released it{delay}."),
        (times.deleted, f"{did} deleted it."),
        (times.returned, "It came back: its kubelet returned, or its machine was found running."),
        (times.deleted_by_other, f"Someone else deleted it{' while it was heartbeating' * was_heartbeating}."),
        (times.found_missing, "It was found missing. nodelife did not see who deleted it, or when."),
    )
    return sorted(((at, text) for at, text in events if at), key=lambda event: event[0])


def _audit(record: Record) -> str:
    if record.audit is Verdict.CLEARED and record.machine_state == "running":
        return "Cleared: its machine had a Node again before the wait was over, by `restore` or by its kubelet."
    return _AUDIT[record.audit]


def _request(number: int, request: Request) -> str:
    read = Read(request.operation, request.resource, request.status, request.code, 0, 0)
    return f"{number}. {request.purpose}: {read}" + (f" (request {request.request_id})" if request.request_id else "")


def _machine(record: Record) -> str:
    state = f": {record.machine_state}" if record.machine_state else ""
    checked = f", as read at {format_timestamp(record.times.checked)}" if record.times.checked else ""
    return f"{_MACHINE.get(record.instance, 'Unknown')}{state}{checked}."


def _names(names: tuple[str, ...], total: int, record: Record) -> str:
    if not names:
        return ""
    more = f" and {total - len(names):,} more" if total > len(names) else ""
    return f"{max(total, len(names)):,} {'would have been ' * record.dry_run}released: {', '.join(names)}{more}."


def _next_step(record: Record) -> str:
    restore = f"`nodelife restore {record.node.name}` makes the Node again."
    if record.audit is Verdict.WRONG:
        return restore
    if record.audit is Verdict.PENDING and record.instance == "exists":
        return f"Scale-ins and upgrades look like this at first. If it was a mistake, {restore}"
    return ""


def name_some(records: list[Record], most: int = 5) -> str:
    names = list(dict.fromkeys(record.node.name for record in records))
    rest = f" and {count(len(names) - most, 'other')}" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
