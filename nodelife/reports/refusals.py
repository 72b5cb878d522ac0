"""For `explain`: the writes to a Node that were refused. The Node may be deleted already."""

import re

from msgspec import field

from nodelife.core.text import excerpt, format_duration, parse_timestamp
from nodelife.kube import paths
from nodelife.kube.client import KubeClient
from nodelife.kube.shapes import Shape

_WEBHOOK = re.compile(r'webhook "([^"]{1,253})"')


class _Subject(Shape):
    uid: str = ""


class _Event(Shape):
    involved_object: _Subject = field(default_factory=_Subject)
    reason: str = ""
    message: str = ""
    last_timestamp: str | None = None


class Refusal(Shape):
    """A write of nodelife's that failed."""

    message: str
    webhook: str | None
    seconds_ago: int

    def __str__(self) -> str:
        ago = f"{format_duration(self.seconds_ago)} ago"
        return f"{f'By the webhook {self.webhook}, {ago}' if self.webhook else ago}: {self.message}"


def refusals_of(client: KubeClient, name: str, uid: str = "") -> list[Refusal]:
    """The latest of each kind, from nodelife's Warning Events, which last an hour. Raises KubeError."""
    events = warnings_about(client, name)
    latest = {e.reason: e for e in events if e.reason.endswith("Failed") and uid in ("", e.involved_object.uid)}
    return [
        Refusal(
            excerpt(event.message, 500),
            match[1] if (match := _WEBHOOK.search(event.message)) else None,
            max(0, round(client.cluster_time() - _happened_at(event))),
        )
        for event in latest.values()
    ]


def warnings_about(client: KubeClient, name: str) -> list[_Event]:
    escaped = re.sub(r"[\\,=]", r"\\\g<0>", name)
    selector = f"involvedObject.kind=Node,involvedObject.name={escaped},type=Warning,source=nodelife"
    return sorted(client.list(paths.EVENTS, _Event, fieldSelector=selector), key=_happened_at)


def _happened_at(event: _Event) -> float:
    return parse_timestamp(event.last_timestamp) or 0
