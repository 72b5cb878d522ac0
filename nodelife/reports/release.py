"""For `explain`: what has been released from a Node, or would be."""

from collections.abc import Sequence

from nodelife.core.model.decision import Action
from nodelife.core.model.node import OUT_OF_SERVICE, Node
from nodelife.core.model.pod import Pod
from nodelife.core.model.policy import Policy
from nodelife.core.text import count, format_duration, parse_timestamp
from nodelife.history.record import Record


def describe_release(
    node: Node,
    action: Action,
    pods: Sequence[Pod] | None,
    disks: int,
    record: Record | None,
    policy: Policy,
    now: float,
) -> str:
    """Empty for a Node that is not to be released. `pods` is None where they could not be read."""
    staying = None if pods is None else [pod for pod in pods if not pod.is_released]
    if OUT_OF_SERVICE in node.our_taints:
        left = "" if staying is None else f" It still holds {_holdings(len(staying), disks)}."
        return _done(node, record, now) + left
    if action not in (Action.EVICT, Action.DELETE):
        return ""
    if not policy.release:
        return "With --no-release it would only be tainted, and its pods and disks left to Kubernetes."
    tolerating = sum(pod.tolerates for pod in staying or ())
    what = "Its pods and disks" if staying is None else _holdings(len(staying) - tolerating, disks)
    wait = format_duration(policy.confirm_after)
    later = f" {count(tolerating, 'pod')} with a toleration for the taint would go after the Node." * bool(tolerating)
    return f"{what} would be released. Live, that comes {wait} after the Node falls silent, at the soonest.{later}"


def _done(node: Node, record: Record | None, now: float) -> str:
    if record and not record.dry_run and (released := record.times.released):
        silent = record.times.silent
        delay = f", {format_duration(released - silent)} after the Node fell silent" if silent else ""
        what = _holdings(record.pod_count, record.disk_count)
        return f"nodelife released {what} {format_duration(now - released)} ago{delay}."
    added = next((parse_timestamp(taint.added) for taint in node.taints if taint == OUT_OF_SERVICE), None)
    when = f" {format_duration(now - added)} ago" if added else ""
    return f"nodelife took it out of service{when}. Its Events tell what was released, and how soon."


def _holdings(pods: int, disks: int) -> str:
    return f"{count(pods, 'pod')} and {count(disks, 'disk')}"
