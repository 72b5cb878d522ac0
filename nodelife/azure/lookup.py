"""The one rule for asking whether machines exist: the cache, a forced refresh, or exact reads."""

import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass

from nodelife.azure.cache import LIST_INTERVAL, Lifetimes, MachineCache
from nodelife.azure.compute import Compute
from nodelife.azure.http.requester import Requester
from nodelife.azure.http.wire import Wire
from nodelife.core.model.answers import Exists, Gone, Listing, Priority, Read
from nodelife.core.model.ids import MachineId, Scope

_USUAL_PAGE = 100
_MOST_EXACT_READS_TO_SAVE_A_WAIT = 16


@dataclass(frozen=True, slots=True)
class Lookup:
    """Never blocks: it says what to read, and the caller reads it."""

    compute: Compute
    cache: MachineCache
    clock: Callable[[], float]

    @classmethod
    def over(
        cls, wire: Callable[[], Wire], lifetimes: Lifetimes, observe: Callable[[Read], object] = lambda read: None
    ) -> "Lookup":
        rng = random.Random()
        compute = Compute(Requester(wire, time.monotonic, rng, observe))
        return cls(compute, MachineCache(compute, lifetimes, time.monotonic, rng), time.monotonic)

    def cached(self, machine_id: MachineId, not_before: float = -math.inf) -> Exists | Gone | None:
        """The cache's answer. A machine that it does not know forces a refresh, unless the list is brand new."""
        listing = self.cache.cached(machine_id.scope)
        if listing is None or listing.read.asked_at < not_before:
            return None
        return listing.answer_for(machine_id) if self._is_new(listing) or machine_id in listing.machines else None

    def should_list(
        self, scope: Scope, asking: int, priority: Priority, *, size: int = 1, is_urgent: bool = False
    ) -> bool:
        """Whether a list beats exact reads for that many machines. `size` is a guess at the scope's."""
        listing = self.cache.cached(scope)
        pages = listing.pages if listing else math.ceil(size / _USUAL_PAGE)
        if pages > asking:
            return False
        if priority is Priority.BACKGROUND:  # It can wait for its list.
            return True
        must_wait = listing is not None and self._is_new(listing) and not listing.scope_is_missing
        if must_wait and is_urgent and asking <= _MOST_EXACT_READS_TO_SAVE_A_WAIT:
            return False
        return self.compute.can_afford_list(scope, pages, priority)

    def _is_new(self, listing: Listing) -> bool:
        """Its scope may not be listed again yet."""
        return self.clock() - listing.read.answered_at < LIST_INTERVAL
