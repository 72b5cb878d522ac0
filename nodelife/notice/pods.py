"""Which pods a drain moves, with what grace, and which disruption budgets stand in the way. Pure."""

import math
from collections.abc import Iterable, Sequence

from nodelife.core.model.pod import Budget, Pod
from nodelife.notice.mark import Mark

BUDGETS_YIELD_AT = 30  # Seconds before the deadline of a Preempt or Terminate.
_LATE_BY = 5  # A pod that was evicted in good time may still be due to end this much after the deadline.
_BINDING_MAY_TAKE = 30  # The scheduler may have chosen the Node just before it was tainted.


def must_leave(pod: Pod, mark: Mark) -> bool:
    """A pod that came to the Node in spite of the taint stays: its replacement would only come back too.

    So do the pods that belong to the Node. The disk driver is one, and must unmount the disks.
    """
    came_in_spite = pod.created > mark.since + (0 if pod.tolerates_leaving else _BINDING_MAY_TAKE)
    return not (pod.is_daemon or pod.has_ended or came_in_spite)


def may_still_arrive(mark: Mark, now: float) -> bool:
    """Whether a pod that must leave could yet come to a Node that is empty."""
    return now <= mark.since + _BINDING_MAY_TAKE


def to_evict(leaving: Sequence[Pod], mark: Mark, own_pod: str) -> list[Pod]:
    """A terminating pod is evicted again if its grace would outlast the machine, as after a Reboot turned Preempt.

    nodelife's own pod goes last, so that the drain does not wait for another leader.
    """
    too_late = mark.deadline + _LATE_BY
    due = [pod for pod in leaving if pod.ends_at is None or (pod.ends_at > too_late and (pod.grace or 0) > 1)]
    return [pod for pod in due if pod.name != own_pod] or due


def grace_for(pod: Pod, mark: Mark, now: float) -> int:
    """Never 0, which would free the pod's name and disk while its containers still run.

    The API server counts it from the first eviction. Its clock is known only to the second, so a second is taken off.
    """
    grace = pod.own_grace if pod.grace is None else pod.grace
    began = now if pod.ends_at is None else pod.ends_at - grace
    return max(1, min(grace, math.floor(mark.deadline - began) - 1))


def budgets_yield_at(mark: Mark) -> float:
    return mark.deadline - BUDGETS_YIELD_AT if mark.type.is_final else math.inf


def blocking_budgets(pods: Iterable[Pod], budgets: Sequence[Budget]) -> dict[str, list[str]]:
    """The pods that each budget holds back. Kubernetes also refuses to evict a pod that several budgets cover."""
    blocked: dict[str, list[str]] = {}
    for pod in pods:
        covering = [budget for budget in budgets if budget.covers(pod)]
        for budget in covering:
            if budget.allows <= 0 or len(covering) > 1:
                blocked.setdefault(str(budget), []).append(str(pod))
    return blocked
