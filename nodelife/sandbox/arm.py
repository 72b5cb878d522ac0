"""The simulated Resource Manager: Compute's reads, and the deletion of instances. It does no I/O of its own."""

import itertools
import json
import re
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar
from urllib.parse import quote, urlencode

from nodelife.sandbox.cloud import Cloud, Group, Kind, MachineSet, Vm
from nodelife.sandbox.exchange import Request, Response, failure
from nodelife.sandbox.resources import flex_member_json, scale_set_json, vm_json
from nodelife.sandbox.store import Json
from nodelife.sandbox.throttle import Throttle

_Item = TypeVar("_Item")
Fault = Callable[[Request], Response | None]

_PLACE = re.compile(r"(/subscriptions/([^/]+)/resourcegroups/[^/]+)/providers/microsoft\.compute(/.*)")
_SET = r"/virtualmachinescalesets/[^/]+"
_OPERATIONS = [
    ("GET", re.compile(rf"{_SET}/virtualmachines/[^/]+"), "get-instance"),
    ("GET", re.compile(rf"{_SET}/virtualmachines"), "list-instances"),
    ("GET", re.compile(_SET), "get-scale-set"),
    ("GET", re.compile(r"/virtualmachinescalesets"), "list-scale-sets"),
    ("GET", re.compile(r"/virtualmachines/[^/]+"), "get-vm"),
    ("GET", re.compile(r"/virtualmachines"), "list-vms"),
    ("GET", re.compile(r"/operations/[0-9]+"), "get-operation"),
    ("POST", re.compile(rf"{_SET}/delete"), "delete-instances"),
]


@dataclass(slots=True)
class _Deletion:
    vms: list[Vm]
    done_at: float


class Arm:
    """`fault` sees each request first, and its response replaces the true one.

    `roles` holds the IDs that the caller has a role on. Azure documents no code for a missing instance.
    """

    def __init__(self, cloud: Cloud, url: str, clock: Callable[[], float]) -> None:
        self.cloud, self.url, self._clock = cloud, url, clock
        self.requests: list[Request] = []
        self.fault: Fault | None = None
        self.roles = ["/subscriptions"]
        self.page_size = 100
        self.deletion_seconds = 1.5
        self._throttle = Throttle()
        self._request_numbers = itertools.count(1)
        self._deletions: list[_Deletion] = []

    def answer(self, request: Request) -> Response:
        place = _PLACE.fullmatch(request.path)
        matching = (
            name for verb, path, name in _OPERATIONS if place and verb == request.method and path.fullmatch(place[3])
        )
        request.operation, request.at = next(matching, "unsupported"), self._clock()
        self.requests.append(request)
        request.id = str(uuid.UUID(int=next(self._request_numbers)))
        headers = {"x-ms-request-id": request.id}
        if place is None or request.operation == "unsupported":
            response = failure(400, "UnsupportedBySimulator")
        elif "api-version" not in request.query:
            response = failure(400, "MissingApiVersionParameter")
        else:
            refusal = self._throttle.refusal(request, place[2])
            headers |= self._throttle.remaining(request, place[2])
            response = refusal or (self.fault(request) if self.fault else None) or self.truth(request)
        request.status = response.status
        return replace(response, headers=headers | response.headers)

    def truth(self, request: Request) -> Response:
        place = _PLACE.fullmatch(request.path)
        assert place
        group = self.cloud.groups.get(place[1])
        if place[2] not in self.cloud.subscriptions:
            return failure(404, "SubscriptionNotFound")
        # A role on a group goes with the group.
        roles = [role.lower() for role in self.roles if group or "/resourcegroups/" not in role.lower()]
        if not any(request.path.startswith(f"{role}/") for role in roles):
            return failure(403, "AuthorizationFailed", f"The client has no authorization over {request.path}.")
        if group is None:
            return failure(404, "ResourceGroupNotFound")
        if request.operation.endswith(("instance", "instances")):
            return self._within_scale_set(request)
        return self._within_group(request, group)

    def _within_group(self, request: Request, group: Group) -> Response:
        cloud = self.cloud
        match request.operation:
            case "get-vm" if vm := cloud.vms.get(request.path):
                return Response(200, vm_json(vm, with_view=_expands(request)))
            case "get-scale-set" if scale_set := cloud.sets.get(request.path):
                return Response(200, self._scale_set_json(scale_set))
            case "list-vms" if _expands(request):
                return failure(400, "BadRequest", "Expanding needs a filter on one scale set.")
            case "list-vms":
                vms = [vm for vm in list(cloud.vms.values()) if vm.group == group and not vm.is_instance]
                return self._page(request, vms, lambda vm: vm_json(vm, with_view=False))
            case "list-scale-sets":
                sets = [
                    s for s in list(cloud.sets.values()) if s.group == group and s.kind is not Kind.AVAILABILITY_SET
                ]
                return self._page(request, sets, self._scale_set_json)
            case "get-operation":
                deletion = self._deletions[int(request.path.rpartition("/")[2])]
                if request.at < deletion.done_at:
                    return Response(200, {"status": "InProgress"})
                cloud.delete(*deletion.vms)
                return Response(200, {"status": "Succeeded"})
        return failure(404, "ResourceNotFound")

    def _within_scale_set(self, request: Request) -> Response:
        scale_set = self.cloud.sets.get("/".join(request.path.split("/")[:9]))
        if scale_set is None:
            return failure(404, "ParentResourceNotFound")
        if request.operation == "delete-instances":
            return self._delete(request, scale_set)
        if scale_set.kind is Kind.FLEXIBLE:
            if request.is_list and not _expands(request):
                return self._page(request, self.cloud.members(scale_set), flex_member_json)
            return failure(400, "BadRequest" if request.is_list else "InvalidParameter")
        if request.is_list:
            return self._page(
                request, self.cloud.members(scale_set), lambda vm: vm_json(vm, with_view=_expands(request))
            )
        if vm := self.cloud.vms.get(request.path):
            return Response(200, vm_json(vm, with_view=_expands(request)))
        return failure(404, "NotFound")

    def _delete(self, request: Request, scale_set: MachineSet) -> Response:
        if request.query.get("forceDeletion") == "true" and scale_set.refuses_force:
            return failure(409, "OperationNotAllowed", "Force deletion is not supported for this size.")
        names = json.loads(request.body)["instanceIds"]
        vms = [vm for vm in self.cloud.members(scale_set) if vm.name in names]
        if len(vms) != len(names):
            return failure(400, "InvalidParameter", "An instance ID is not that of an active instance.")
        for vm in vms:
            vm.provisioning = "Deleting"
        operation = f"{scale_set.group.compute}/operations/{len(self._deletions)}"
        link = f"{self.url}{operation}?api-version={request.query['api-version']}"
        self._deletions.append(_Deletion(vms, request.at + self.deletion_seconds))
        return Response(202, headers={"Azure-AsyncOperation": link, "Location": f"{link}&monitor=true"})

    def _scale_set_json(self, scale_set: MachineSet) -> Json:
        return scale_set_json(scale_set, len(self.cloud.members(scale_set)))

    def link(self, request: Request, skip: int) -> str:
        return f"{self.url}{quote(request.path)}?{urlencode(request.query | {'$skiptoken': str(skip)})}"

    def _page(self, request: Request, items: Sequence[_Item], as_json: Callable[[_Item], Json]) -> Response:
        end = (begin := int(request.query.get("$skiptoken", 0))) + self.page_size
        more = {"nextLink": self.link(request, end)} if end < len(items) else {}
        return Response(200, {"value": [as_json(item) for item in items[begin:end]], **more})


def _expands(request: Request) -> bool:
    return request.query.get("$expand") == "instanceView"
