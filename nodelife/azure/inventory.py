"""Every machine of a resource group. This sits out our own limiter, so it is not for the loop's thread."""

from nodelife.azure.cache import MachineCache
from nodelife.azure.compute import Compute
from nodelife.azure.http.patience import patiently
from nodelife.core.model.answers import Priority, Unknown
from nodelife.core.model.ids import Scope, is_safe_name
from nodelife.core.model.machine import Machine


def group_machines(compute: Compute, cache: MachineCache, group: Scope) -> list[Machine] | Unknown:
    scale_sets = patiently(lambda scope: compute.list_scale_sets(scope, Priority.ROUTINE), group)
    if isinstance(scale_sets, Unknown):
        return scale_sets
    uniform = [found.name for found in scale_sets.items if not found.flexible and is_safe_name(found.name)]
    machines: list[Machine] = []
    for name in (None, *uniform):
        listing = patiently(lambda scope: cache.refresh(scope, Priority.ROUTINE), group.sibling(name))
        if isinstance(listing, Unknown):
            return listing
        machines += listing.machines.values()
    return machines
