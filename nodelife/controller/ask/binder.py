"""Finds the machines of Nodes that have no Azure providerID, by their systemUUID."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from nodelife.azure.cache import MachineCache
from nodelife.azure.compute import Compute
from nodelife.azure.inventory import group_machines
from nodelife.controller.observe.view import View
from nodelife.controller.tasks import Task, Tasks, sleep_until
from nodelife.core.facts import Pulse, Search
from nodelife.core.model.answers import Unknown
from nodelife.core.model.ids import MachineId, Scope
from nodelife.core.model.machine import Machine, vm_ids_for

_WAITS_AFTER_NO_MATCH = (120.0, 480.0)  # A new machine may be missing from lists for a while. Then we give up.
_IDLE = 1.0
_BETWEEN_SURVEYS = 10.0


def bind_by_uuid(
    tasks: Tasks, view: View, is_deciding: Callable[[], bool], compute: Compute, cache: MachineCache, group: Scope
) -> Task[None]:
    while True:
        now = tasks.clock()
        searches = {state: state.facts.search for state in view.index.unbound if not state.facts.is_silent}
        due = {state: search for state, search in searches.items() if search and search.due <= now}
        if not is_deciding() or not any(state.facts.pulse is Pulse.RENEWING for state in due):
            yield from sleep_until(now + _IDLE)
            continue
        machines: list[Machine] | Unknown = []
        if any(vm_ids_for(state.node.system_uuid) for state in due):
            machines = yield from tasks.ask_azure("surveys", lambda: group_machines(compute, cache, group))
        by_vm_id = defaultdict(list)
        for machine in [] if isinstance(machines, Unknown) else machines:
            by_vm_id[machine.vm_id].append(machine.id)
        for state, search in due.items():
            if state.facts.search is not search:  # Its systemUUID has changed meanwhile.
                continue
            if isinstance(machines, Unknown):
                since = search.failing_since or now
                search = replace(search, due=machines.retry_at, failure=machines.message, failing_since=since)
            else:
                matches = [match for vm_id in vm_ids_for(state.node.system_uuid) for match in by_vm_id.get(vm_id, ())]
                search = _concluded(search, matches, now)
            view.update(state, replace(state.facts, search=search))
        yield from sleep_until(tasks.clock() + _BETWEEN_SURVEYS)


def _concluded(search: Search, matches: list[MachineId], now: float) -> Search:
    try_again = not matches and search.attempts < len(_WAITS_AFTER_NO_MATCH)
    due = now + _WAITS_AFTER_NO_MATCH[search.attempts] if try_again else math.inf
    return Search(due, search.attempts + 1, matches[0] if len(matches) == 1 else None)
