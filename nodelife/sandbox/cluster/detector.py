"""What AKS's node problem detector writes on a Node about its machine's Scheduled Events."""

import time

from nodelife.core.text import format_timestamp
from nodelife.sandbox.api import Api
from nodelife.sandbox.metadata import ScheduledEvent

_ADVISORY = "SpotRebalanceRecommendation"


def show_event(api: Api, event: ScheduledEvent, status: str = "True") -> None:
    """Sets the condition on the event's Nodes that exist. "False" is the all-clear, and "Unknown" a failed check."""
    is_spot = event.type in ("Preempt", _ADVISORY)
    kind = "PreemptionScheduled" if is_spot else "VMEventScheduled"
    headline = f"{event.type} {'Advisory' if event.type == _ADVISORY else event.status}"
    text = f"{headline}{f': {event.date}' if event.date else ''}. For more information, see Azure's documentation."
    reason, message = {
        "True": ("SpotEvictionIncoming" if is_spot else kind, f"{text} EventId: {event.id}"),
        "False": (f"No{kind}", "VM has no scheduled event"),
        "Unknown": (f"No{kind}", "Timeout when running the check"),
    }[status]
    now = format_timestamp(time.time())
    condition = {"type": kind, "status": status, "reason": reason, "message": message}
    condition |= {"lastHeartbeatTime": now, "lastTransitionTime": now}
    for vm in (vm for vm in event.vms if api.node(vm.hostname)):
        api.patch_node_status(vm.hostname, {"status": {"conditions": [condition]}})
