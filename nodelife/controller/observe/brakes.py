"""Keeps the brakes in step with the pause annotation and the Azure resource lock."""

import contextlib
from collections.abc import Callable
from dataclasses import replace

from nodelife.controller.tasks import CLUSTER_READS, Task, sleep_until, together
from nodelife.controller.workspace import Workspace
from nodelife.core.backoff import doubling
from nodelife.core.brakes import Lock
from nodelife.kube.client import KubeError
from nodelife.kube.cluster import ClusterReader

_FIRST_POLL, _LONGEST_POLL = 2.0, 30.0


class Braking:
    def __init__(self, workspace: Workspace, reader: ClusterReader, start_over: Callable[[], None]) -> None:
        self._workspace, self._reader, self._start_over = workspace, reader, start_over
        self._polling = False
        self._times_paused = self._times_locked = 0
        self.changes = 0

    def set_paused(self, paused: bool) -> None:
        workspace = self._workspace
        self._times_paused += paused
        if paused != workspace.brakes.paused:
            workspace.brakes = replace(workspace.brakes, paused=paused)
            self._changed()

    def set_lock(self, lock: Lock) -> None:
        workspace = self._workspace
        before, after = workspace.brakes.locked_by, lock if lock.blocks(workspace.now().cluster) else None
        self._times_locked += after is not None
        workspace.brakes = replace(workspace.brakes, locked_by=after)
        if (before and before.holder) != (after and after.holder):
            if before:  # Its holder may have changed any machine.
                self._start_over()
            self._changed()

    def notice_expiry(self) -> None:
        lock = self._workspace.brakes.locked_by
        if lock and not lock.blocks(self._workspace.now().cluster):
            self.set_lock(lock)

    def read_afresh(self) -> Task[None]:
        """A read never lifts a brake that was set while it was under way. Raises KubeError."""
        yield from together((self._read_pause(), self._read_lock()))

    def _read_pause(self) -> Task[None]:
        before = self._times_paused
        paused = yield from self._workspace.tasks.call_cluster(CLUSTER_READS, self._reader.paused)
        if paused or self._times_paused == before:
            self.set_paused(paused)

    def _read_lock(self) -> Task[None]:
        before = self._times_locked
        lock = yield from self._workspace.tasks.call_cluster(CLUSTER_READS, self._reader.lock)
        if lock.blocks(self._workspace.now().cluster) or self._times_locked == before:
            self.set_lock(lock)

    def _changed(self) -> None:
        workspace = self._workspace
        self.changes += 1
        workspace.journal.brakes_changed(workspace.brakes)
        workspace.touch_silent_nodes()
        if not self._polling:
            self._polling = True
            workspace.tasks.spawn(self._poll())

    def _poll(self) -> Task[None]:
        """Reads the brakes while one is on. A fresh read may have set it, and then the watch never lifts it."""
        attempt = 0
        while self._workspace.brakes.stop_everything:
            attempt += 1
            yield from sleep_until(self._workspace.clock() + doubling(attempt, _FIRST_POLL, _LONGEST_POLL))
            with contextlib.suppress(KubeError):
                yield from self.read_afresh()
        self._polling = False
