"""One replica's watches. Each feed keeps its order, but lags by itself, and they can all go dead or fail."""

import math
from collections import defaultdict
from functools import partial

from nodelife.controller.observe.view import Feed

WATCH_TIMEOUT = 45
_FIRST_RETRY, _LONGEST_RETRY = 0.5, 8
# The real loop turns twice a second. The simulated one does so only for a renewal that may end a silence.
_LONGEST_SLEEP, _USUAL_GAP = 0.5, 11


class Watches:
    def __init__(self, replica):
        self._replica, self._world, self._timeline = replica, replica.world, replica.timeline
        self._watching = self._listing = False
        self._retry_in = _FIRST_RETRY
        self._opened = 0  # What an earlier watch has not brought yet is lost with it.
        self._told_until, self._renewal_told_at = defaultdict(float), {}
        self.first_listed_at, self._behind_until = math.inf, -math.inf

    @property
    def are_current(self):
        return self._watching and self._timeline.now > self._behind_until

    def changed(self, kind, name, value):
        if not self._watching:
            return
        world, now = self._world, self._timeline.now
        lag = world.watch_lag if kind == "lease" else world.watch_lag + world.jitter()
        if world.watch_lag:
            self._behind_until = max(self._behind_until, now + lag + world.latency)
        if not lag and self._told_until[kind] < now:
            self._tell(self._opened, kind, name, value)
        else:
            self._told_until[kind] = moment = max(self._told_until[kind] + 1e-6, now + lag)
            self._timeline.after(moment - now, self._tell, self._opened, kind, name, value)

    def go_dead(self):
        self._watching, opened = False, self._opened
        self._timeline.after(WATCH_TIMEOUT, lambda: opened != self._opened or self.fail())

    def cut(self, seconds=1):
        """The connection is closed, and the watch resumes from its last version."""
        self._behind_until = max(self._behind_until, self._timeline.now + seconds + 0.01)
        for kind in ("node", "lease", "lock", "pause"):
            self._told_until[kind] = max(self._told_until[kind], self._timeline.now + seconds)

    def fail(self):
        for feed in Feed:
            self._replica.tasks.post(partial(self._replica.controller.leases.lost, feed))
        self.restart()

    def restart(self, *feeds):
        self._watching = False
        self._opened += 1
        if not self._listing:
            self._listing = True
            self._timeline.after(self._retry_in + self._world.cluster.latency, self._list)

    def _list(self):
        cluster, controller, post = self._world.cluster, self._replica.controller, self._replica.tasks.post
        self._listing = False
        if not self._replica.alive:
            return
        if cluster.is_down:
            self._retry_in = min(2 * self._retry_in, _LONGEST_RETRY)
            self.fail()
            return
        self._watching, self._retry_in = True, _FIRST_RETRY
        self._told_until.clear()
        self.first_listed_at = min(self.first_listed_at, self._timeline.now)
        self._behind_until = self._timeline.now + 0.01
        post(partial(controller.nodes_listed, dict(cluster.nodes)))
        post(partial(controller.leases.listed, dict(cluster.stamps), self._timeline.now))
        self._tell(self._opened, "lock", "", cluster.resource_lock)
        self._tell(self._opened, "pause", "", cluster.is_paused)

    def _tell(self, opened, kind, name, value):
        controller, post = self._replica.controller, self._replica.tasks.post
        if opened != self._opened:
            return
        if kind == "lease":
            post(partial(controller.heartbeats.heard, name, value, self._timeline.now), urgent=False)
            if self._timeline.now - self._renewal_told_at.get(name, self.first_listed_at - _USUAL_GAP) > _USUAL_GAP:
                self._replica.turn_at(self._timeline.now + _LONGEST_SLEEP)
            self._renewal_told_at[name] = self._timeline.now
        elif kind == "node":
            post(partial(controller.view.node_changed, name, value))
        elif kind == "lock":
            post(partial(controller.braking.set_lock, value))
        else:
            post(partial(controller.braking.pause_seen, "kube-system", value))
