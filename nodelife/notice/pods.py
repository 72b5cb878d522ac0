"""Which pods a drain moves, with what grace, and which disruption budgets stand in the way. Pure."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from nodelife.notice.mark import Mark

BUDGETS_YIELD_AT = 30  # Seconds before the deadline of a Preempt or Terminate.
_LATE_BY = 5  # A pod that was evicted in good time may still be due to end this much after the deadline.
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
    ends_at: float | None = None  # For a pod that is terminating. Its `grace` is then the one that it was given.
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
        takes_any_value = self.operator in ("Exists", "DoesNotExist")
        is_there = self.key in labels and (takes_any_value or labels[self.key] in self.values)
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


def to_evict(leaving: Sequence[Resident], mark: Mark, own_pod: str) -> list[Resident]:
    """A terminating pod is evicted again if its grace would outlast the machine, as after a Reboot turned Preempt.

    nodelife's own pod goes last, so that the drain does not wait for another leader.
    """
    due = [pod for pod in leaving if pod.ends_at is None or (pod.ends_at > mark.deadline + _LATE_BY and pod.grace > 1)]
    return [pod for pod in due if pod.name != own_pod] or due


def grace_for(pod: Resident, mark: Mark, now: float) -> int:
    """Never 0, which would free the pod's name and disk while its containers still run.

    The API server counts it from the first eviction. Its clock is known only to the second, so a second is taken off.
    """
    began = now if pod.ends_at is None else pod.ends_at - pod.grace
    return max(1, min(pod.grace, math.floor(mark.deadline - began) - 1))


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
