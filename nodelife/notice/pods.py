"""Which pods a drain moves, with what grace, and which disruption budgets stand in the way. Pure."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from nodelife.notice.mark import Mark

BUDGETS_YIELD_AT = 30  # Seconds before the deadline of a Preempt or Terminate.
_BINDING_MAY_TAKE = 30  # The scheduler may have chosen the Node just before it was tainted.


@dataclass(frozen=True, slots=True)
class Resident:
    """A pod, as a drain sees it."""

    namespace: str
    name: str
    uid: str
    node: str
    created: float = 0
    grace: int = 30
    labels: Mapping[str, str] = field(default_factory=dict)
    has_disk: bool = False
    has_ended: bool = False
    is_terminating: bool = False
    belongs_to_node: bool = False  # A DaemonSet's or a mirror pod. The disk driver is one, and must unmount the disks.
    tolerates_leaving: bool = False

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True)
class Requirement:
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def is_met(self, labels: Mapping[str, str]) -> bool:
        is_there = self.key in labels and (
            self.operator in ("Exists", "DoesNotExist") or labels[self.key] in self.values
        )
        return is_there == (self.operator in ("In", "Exists"))


@dataclass(frozen=True, slots=True)
class Budget:
    """A PodDisruptionBudget. Without requirements it covers every pod of its namespace."""

    namespace: str
    name: str
    requirements: tuple[Requirement, ...]
    allows: int

    def covers(self, pod: Resident) -> bool:
        return pod.namespace == self.namespace and all(one.is_met(pod.labels) for one in self.requirements)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def must_leave(pod: Resident, mark: Mark) -> bool:
    """A pod that came to the Node in spite of the taint stays: its replacement would only come back too."""
    came_in_spite = pod.created > mark.since + (0 if pod.tolerates_leaving else _BINDING_MAY_TAKE)
    return not (pod.belongs_to_node or pod.has_ended or came_in_spite)


def may_still_arrive(mark: Mark, now: float) -> bool:
    """Whether a pod that must leave could yet come to a Node that is empty."""
    return now <= mark.since + _BINDING_MAY_TAKE


def to_evict(leaving: Sequence[Resident], own_pod: str) -> list[Resident]:
    """nodelife's own pod goes last, so that the drain does not wait for another leader."""
    running = [pod for pod in leaving if not pod.is_terminating]
    return [pod for pod in running if pod.name != own_pod] or running


def grace_for(pod: Resident, mark: Mark, now: float) -> int:
    """Never 0, which would free the pod's name and disk while its containers still run.

    The cluster's clock is known only to the second, so a second is taken off the time that is left.
    """
    return max(1, min(pod.grace, math.floor(mark.deadline - now) - 1))


def budgets_yield_at(mark: Mark) -> float:
    return mark.deadline - BUDGETS_YIELD_AT if mark.type.is_final else math.inf


def blocking_budgets(pods: Iterable[Resident], budgets: Sequence[Budget]) -> dict[str, list[str]]:
    """The pods that each budget holds back. Kubernetes also refuses to evict a pod that several budgets cover."""
    blocked: dict[str, list[str]] = {}
    for pod in pods:
        covering = [budget for budget in budgets if budget.covers(pod)]
        for budget in covering:
            if budget.allows <= 0 or len(covering) > 1:
                blocked.setdefault(str(budget), []).append(str(pod))
    return blocked
