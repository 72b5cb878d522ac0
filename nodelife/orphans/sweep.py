"""Counts orphaned machines, slowly enough to cost next to nothing."""

from collections.abc import Callable
from typing import TypeVar

from nodelife.azure.cache import MachineCache
from nodelife.azure.compute import Compute, Listed
from nodelife.controller.loop import Controller
from nodelife.controller.tasks import Task, blocking, sleep_until
from nodelife.core.model.answers import Deferred, Listing, Priority
from nodelife.core.model.ids import Scope
from nodelife.core.text import excerpt
from nodelife.orphans.claims import Claims

FIRST_SWEEP = 105.0
BETWEEN_SWEEPS = 900.0
SECONDS_PER_READ = 31.0
_ATTEMPTS = 3

_Found = TypeVar("_Found")


class Sweep:
    def __init__(self, controller: Controller, compute: Compute, cache: MachineCache) -> None:
        self._controller = controller
        self._compute, self._cache = compute, cache
        self._counts: dict[Scope, int] = {}
        self._next_read = 0.0

    def run(self) -> Task[None]:
        clock = self._controller.tasks.clock
        self._controller.journal.metrics.orphans.set_function(
            lambda: sum(list(self._counts.values())) if self._controller.deciding else 0
        )
        yield from sleep_until(clock() + FIRST_SWEEP)
        while True:
            if self._controller.deciding:
                try:
                    yield from self._sweep()
                except Exception as error:  # A count is not worth the controller's life.
                    self._controller.journal.log.warning("the sweep for orphans failed", error=excerpt(repr(error)))
                self._cache.drop_expired()
                yield from sleep_until(clock() + BETWEEN_SWEEPS)
            else:
                yield from sleep_until(clock() + FIRST_SWEEP)

    def _sweep(self) -> Task[None]:
        """A count that cannot be read again stays as it was."""
        scopes = self._claims().scopes
        self._counts = {scope: count for scope, count in self._counts.items() if scope in scopes}
        for group in dict.fromkeys(scope.sibling(None) for scope in scopes if scope.scale_set):
            yield from self._sweep_scale_sets(group)
        for scope in scopes:
            if scope.scale_set is None:  # A VM's ID does not tell its set, so there is no capacity to compare.
                yield from self._open(scope)

    def _sweep_scale_sets(self, group: Scope) -> Task[None]:
        listed = yield from self._paced(lambda: self._compute.list_scale_sets(group, Priority.BACKGROUND))
        nodes_in = self._claims().scopes
        for scale_set in listed.items if isinstance(listed, Listed) else ():
            scope = group.sibling(scale_set.name)
            if scope in nodes_in and scale_set.capacity != nodes_in[scope]:
                yield from self._open(scope)
            else:
                self._counts.pop(scope, None)

    def _open(self, scope: Scope) -> Task[None]:
        listing = yield from self._paced(lambda: self._cache.refresh(scope, Priority.BACKGROUND))
        if isinstance(listing, Listing):
            orphans = self._claims().orphans_in(listing, self._controller.view.now().cluster)
            self._counts[scope] = sum(not machine.in_standby_pool for machine in orphans)

    def _paced(self, read: Callable[[], _Found]) -> Task[_Found | None]:
        """Tries again where the limiter keeps its tokens for more urgent reads."""
        for _ in range(_ATTEMPTS):
            yield from sleep_until(self._next_read)
            if not self._controller.deciding:
                break
            result = yield from blocking("surveys", read)
            pages = result.pages if isinstance(result, Listing | Listed) else 1
            self._next_read = self._controller.tasks.clock() + pages * SECONDS_PER_READ
            if not isinstance(result, Deferred):
                return result
        return None

    def _claims(self) -> Claims:
        return Claims(state.node for state in self._controller.view.states.values())
