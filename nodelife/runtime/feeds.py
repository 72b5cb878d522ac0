"""Carries what the watches see from their threads to the loop."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

from nodelife.controller.loop import Controller
from nodelife.controller.observe.view import Feed
from nodelife.core.brakes import LOCK_NAME, Lock
from nodelife.kube import cluster
from nodelife.kube.client import KubeClient, KubeError
from nodelife.kube.watch import Collection, Watch

_Value = TypeVar("_Value")


@dataclass(frozen=True, slots=True)
class _Relay(Generic[_Value]):
    controller: Controller
    subject: str
    on_list: Callable[[Mapping[str, _Value], float], None]
    on_change: Callable[[str, _Value | None, float], None]
    on_failure: Callable[[str, KubeError], None]
    urgent: bool = True

    def listed(self, items: Mapping[str, _Value]) -> None:
        self.controller.tasks.post(partial(self.on_list, items, time.monotonic()))

    def watching(self) -> None:
        self.controller.tasks.post(partial(self.controller.journal.recovered, self.subject), urgent=False)

    def changed(self, name: str, item: _Value | None) -> None:
        self.controller.tasks.post(partial(self.on_change, name, item, time.monotonic()), urgent=self.urgent)

    def failed(self, error: KubeError) -> None:
        self.controller.tasks.post(partial(self.on_failure, self.subject, error))


def watches_for(
    controller: Controller,
    client: KubeClient,
    pause_namespaces: Iterable[str],
    on_failure: Callable[[str, KubeError], None],
) -> dict[str, Watch[Any]]:
    view, braking = controller.view, controller.braking

    def single(subject: str, name: str, apply: Callable[[Any], None], absent: object) -> _Relay[Any]:
        return _Relay(
            controller,
            subject,
            lambda items, at: apply(items.get(name, absent)),
            lambda _, item, at: apply(item or absent),
            on_failure,
        )

    nodes: _Relay[Any] = _Relay(
        controller,
        Feed.NODES,
        lambda items, at: view.nodes_listed(items),
        lambda name, node, at: view.node_changed(name, node),
        on_failure,
    )
    # Hundreds of heartbeats a second need not each wake the loop: it takes them in before it does anything else.
    heartbeats = _Relay(controller, Feed.HEARTBEATS, view.leases_listed, controller.heartbeats.heard, on_failure, False)
    relays: tuple[tuple[Collection[Any], _Relay[Any]], ...] = (
        (cluster.NODES, nodes),
        (cluster.HEARTBEATS, heartbeats),
        (cluster.LOCK, single("the resource lock", LOCK_NAME, braking.set_lock, Lock())),
        *(
            (cluster.pause_of(name), single(f"the pause on {name}", name, partial(braking.pause_seen, name), False))
            for name in pause_namespaces
        ),
    )
    return {relay.subject: Watch(client, collection, relay) for collection, relay in relays}
