"""Azure's Scheduled Events, and each machine's instance metadata service, which tells of them on loopback."""

import json
import threading
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from email.utils import formatdate
from functools import partial

from nodelife.sandbox.arm import Fault
from nodelife.sandbox.cloud import Vm
from nodelife.sandbox.exchange import Request, Response
from nodelife.sandbox.server import Server
from nodelife.sandbox.store import Json

_MOST_REQUESTS_A_SECOND = 5


def resource_name(vm: Vm) -> str:
    return f"{vm.owner.name}_{vm.name}" if vm.owner and vm.is_instance else vm.name


@dataclass(eq=False, slots=True)
class ScheduledEvent:
    """`not_before` is a time since the epoch, and None once the event has started."""

    type: str
    vms: list[Vm]
    not_before: float | None
    source: str = "Platform"
    id: str = field(default_factory=lambda: str(uuid.uuid4()).upper())

    @property
    def status(self) -> str:
        return "Started" if self.not_before is None else "Scheduled"

    @property
    def date(self) -> str:
        return "" if self.not_before is None else formatdate(self.not_before, usegmt=True)

    def as_json(self) -> Json:
        return {
            "EventId": self.id,
            "EventType": self.type,
            "ResourceType": "VirtualMachine",
            "Resources": [resource_name(vm) for vm in self.vms],
            "EventStatus": self.status,
            "NotBefore": self.date,
            "EventSource": self.source,
            "Description": f"Simulated {self.type}.",
            "DurationInSeconds": -1,
        }


class Metadata:
    """An event does nothing to its machines: whoever announces it also carries it out, and ends it.

    `fault` sees each request first, and its response replaces the true one.
    """

    def __init__(self) -> None:
        self.events: list[ScheduledEvent] = []
        self.approvals: list[tuple[Vm, str]] = []  # Who approved which event ID.
        self.requests: dict[Vm, list[Request]] = {}
        self.fault: Fault | None = None
        self._servers: dict[Vm, Server] = {}
        self._incarnations: dict[Vm, tuple[int, list[Json]]] = {}
        self._lock = threading.Lock()

    def url(self, vm: Vm) -> str:
        """The origin of this machine's service, which starts on first use."""
        with self._lock:
            if vm not in self._servers:
                self._servers[vm] = Server(partial(self._respond, vm))
            return self._servers[vm].url

    def announce(self, kind: str, vms: Sequence[Vm], seconds: float | None, source: str = "Platform") -> ScheduledEvent:
        """With None for `seconds` the event is born started, as for hardware that has failed."""
        event = ScheduledEvent(kind, list(vms), None if seconds is None else time.time() + seconds, source)
        self.events.append(event)
        return event

    def end(self, event: ScheduledEvent) -> None:
        """An event that is over or cancelled vanishes."""
        self.events = [other for other in self.events if other is not event]

    def stop(self) -> None:
        for server in self._servers.values():
            server.stop()

    def _respond(self, vm: Vm, request: Request) -> Response:
        with self._lock:
            request.at = time.monotonic()
            self.requests.setdefault(vm, []).append(request)
            response = (self.fault(request) if self.fault else None) or self._truth(vm, request)
            request.status = response.status
            return response

    def _truth(self, vm: Vm, request: Request) -> Response:
        headers, recent = request.headers, self.requests[vm][-_MOST_REQUESTS_A_SECOND - 1 :]
        if headers.get("metadata") != "true" or "x-forwarded-for" in headers or "api-version" not in request.query:
            return Response(400, {"error": "Bad request. It needs the header Metadata, an api-version and no proxy."})
        if len(recent) > _MOST_REQUESTS_A_SECOND and request.at - recent[0].at < 1:
            return Response(429, {"error": "Too many requests."})
        compute = {"name": resource_name(vm), "vmId": vm.vm_id, "resourceId": vm.id}
        match request.method, request.path.rstrip("/"):
            case "GET", "/metadata/scheduledevents":
                return Response(200, self._document(vm))
            case "POST", "/metadata/scheduledevents":
                return self._approve(vm, request.body)
            case "GET", "/metadata/instance":
                return Response(200, {"compute": compute})
            case "GET", "/metadata/instance/compute":
                return Response(200, compute)
            case "GET", "/metadata/instance/compute/name" if request.query.get("format") == "text":
                return Response(200, compute["name"], {"Content-Type": "text/plain"})
        return Response(404, {"error": "Not found."})

    def _seen_by(self, vm: Vm) -> list[ScheduledEvent]:
        """Every machine of a set sees the others' events."""
        return [e for e in self.events if any(other is vm or (vm.owner and other.owner is vm.owner) for other in e.vms)]

    def _document(self, vm: Vm) -> Json:
        events = [event.as_json() for event in self._seen_by(vm)]
        number, last = self._incarnations.get(vm, (0, []))
        self._incarnations[vm] = number + (events != last), events
        return {"DocumentIncarnation": self._incarnations[vm][0], "Events": events}

    def _approve(self, vm: Vm, body: bytes) -> Response:
        known = {event.id.lower(): event for event in self._seen_by(vm)}
        try:
            events = [known[entry["EventId"].lower()] for entry in json.loads(body)["StartRequests"]]
        except (ValueError, KeyError, TypeError, AttributeError):
            return Response(400, {"error": "Bad request. StartRequests must name events that exist."})
        for event in events:
            event.not_before = None
            self.approvals.append((vm, event.id))
        return Response(200)
