"""The Compute reads, each answered as exists, gone or unknown."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from nodelife.azure import shapes
from nodelife.azure.http.call import Call, exact_read_of
from nodelife.azure.http.requester import Answered, Requester
from nodelife.azure.shapes import Resource, ScaleSet
from nodelife.core.model.answers import Answer, Deferred, Exists, Gone, Listing, Priority, Read, Unknown
from nodelife.core.model.ids import MachineId, Scope, url_path

_Item = TypeVar("_Item")
_MOST_PAGES, _MOST_ITEMS, _LONGEST_LIST = 200, 20_000, 180.0
_ASK_EXACTLY_AFTER = 1.0
_PARENT_GONE_CODES = ("parentresourcenotfound", "resourcegroupnotfound")
_WITH_POWER_STATE = "&$expand=instanceView"


@dataclass(frozen=True, slots=True)
class Listed(Generic[_Item]):
    items: list[_Item]
    read: Read
    pages: int


class Compute:
    def __init__(self, requester: Requester) -> None:
        self.requester = requester

    def get_machine(
        self,
        machine_id: MachineId,
        priority: Priority = Priority.PROOF,
        *,
        witness: bool = False,
        finishing: bool = False,
    ) -> Answer:
        """A `finishing` read is never deferred, and only a Retry-After stops it."""
        scope = machine_id.scope
        call = Call(exact_read_of(scope), scope, machine_id.resource_id, priority)
        result = self._get(call, _WITH_POWER_STATE, finishing)
        if isinstance(result, Unknown | Deferred):
            return result
        if isinstance(result, Gone):
            answer: Answer = result
        elif (machine := shapes.machine_from(result[0])) and machine.id == machine_id:
            answer = Exists(machine, result[1])
        else:
            return self.requester.reject(call, result[1], "named another machine")
        self.requester.accept(call, witness=witness)
        return answer

    def get_scale_set(self, scope: Scope, priority: Priority = Priority.PROOF) -> Read | Gone | Unknown | Deferred:
        """A Read means that the scale set exists."""
        call = Call("get-scale-set", scope, scope.resource_id, priority)
        result = self._get(call, "", finishing=False)
        if isinstance(result, Unknown | Deferred):
            return result
        self.requester.accept(call)
        return replace(result, whole_scale_set=True) if isinstance(result, Gone) else result[1]

    def list_machines(self, scope: Scope, priority: Priority = Priority.PROOF) -> Listing | Unknown | Deferred:
        """`retry_at` is no later than exact reads are open: `can_afford_list` then points to those."""
        query = _WITH_POWER_STATE if scope.scale_set else ""  # Azure refuses to expand a plain list of VMs.
        result = self._list(_list_call(scope, priority), query, shapes.machine_from)
        if isinstance(result, Unknown):
            closed = self.requester.closed_gate(scope)
            exact_reads_at = closed.retry_at if closed else self.requester.clock() + _ASK_EXACTLY_AFTER
            return replace(result, retry_at=min(result.retry_at, exact_reads_at))
        if not isinstance(result, Listed):
            return result
        machines = {machine.id: machine for machine in result.items if machine and machine.id.scope == scope}
        return Listing(scope, machines, result.read, result.pages)

    def list_scale_sets(
        self, group: Scope, priority: Priority = Priority.PROOF
    ) -> Listed[ScaleSet] | Unknown | Deferred:
        group = group.sibling(None)
        call = Call("list-scale-sets", group, f"{group.resource_id}/virtualMachineScaleSets", priority)
        return self._list(call, "", shapes.scale_set_from)

    def can_afford_list(self, scope: Scope, pages: int, priority: Priority = Priority.PROOF) -> bool:
        """False while the scope's lists are throttled, failing or short of tokens."""
        return self.requester.refusal(_list_call(scope, priority), pages) is None

    def _target(self, call: Call) -> str:
        on_scale_set = "/virtualMachineScaleSets" in call.resource
        return f"{url_path(call.resource)}?api-version={self.requester.wire().api_version(scale_set=on_scale_set)}"

    def _get(self, call: Call, query: str, finishing: bool) -> tuple[Resource, Read] | Gone | Unknown | Deferred:
        result = self.requester.send(call, self._target(call) + query, finishing=finishing)
        if not isinstance(result, Answered):
            return result
        if result.read.status == 404:
            parent_gone = call.scope.scale_set is not None and result.read.code.lower() in _PARENT_GONE_CODES
            return Gone(result.read, whole_scale_set=parent_gone)
        try:
            return shapes.decode_resource(result.reply.body), result.read
        except shapes.WRONG_SHAPE:
            return self.requester.reject(call, result.read, "had the wrong shape")

    def _list(self, call: Call, query: str, convert: Callable[[Resource], _Item]) -> Listed[_Item] | Unknown | Deferred:
        items: list[_Item] = []
        visited: set[str] = set()
        target, asked_at = self._target(call) + query, self.requester.clock()
        while True:
            result = self.requester.send(call, target, finishing=bool(visited))
            if not isinstance(result, Answered):
                return result
            read = replace(result.read, asked_at=asked_at)
            if read.status == 404 and visited:
                return self.requester.reject(call, read, "broke off at a later page")
            visited.add(target)
            try:
                page = shapes.Page([]) if read.status == 404 else shapes.decode_page(result.reply.body)
            except shapes.WRONG_SHAPE:
                return self.requester.reject(call, read, "had the wrong shape")
            if len(items) + len(page.value) > _MOST_ITEMS:
                return self.requester.reject(call, read, f"listed more than {_MOST_ITEMS:,} items")
            items += map(convert, page.value)
            if not page.next_link:
                self.requester.accept(call)
                return Listed(items, read, len(visited))
            if (following := self.requester.wire().target_of(page.next_link)) is None:
                return self.requester.reject(call, read, "had a nextLink to another host")
            if following in visited or len(visited) >= _MOST_PAGES:
                return self.requester.reject(call, read, "had a nextLink that never ends")
            if read.answered_at - asked_at > _LONGEST_LIST:
                return self.requester.reject(call, read, f"was still not complete after {_LONGEST_LIST:.0f} s")
            target = following


def _list_call(scope: Scope, priority: Priority) -> Call:
    return Call("list-instances" if scope.scale_set else "list-vms", scope, scope.list_id, priority)
