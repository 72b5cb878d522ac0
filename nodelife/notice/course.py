"""What the drain knows of one Node that has a notice, or marks from one. Times are on our monotonic clock."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from nodelife.controller.state import NodeState
from nodelife.core.model.node import LEAVING, NOTICE_ANNOTATION, Node
from nodelife.core.model.reasons import Reason
from nodelife.notice.mark import DrainState, Mark
from nodelife.notice.plan import Plan, Step


class Held(NamedTuple):
    """What a drain waits for: a brake, or the limit on Nodes under maintenance."""

    reason: Reason
    message: str


@dataclass(slots=True, eq=False)
class Emptying:
    """How far a closed Node's evictions have come. Each pass lists its pods, and evicts those that are left."""

    mark: Mark
    passes: int = 0
    next_pass: float = -math.inf
    is_busy: bool = False
    is_empty: bool | None = None  # None until a list has told.
    has_refusals: bool = False  # In the last pass.
    blocked: dict[str, list[str]] = field(default_factory=dict)  # The pods that each budget holds back.
    failure: str = ""

    @property
    def is_over(self) -> bool:
        return self.next_pass == math.inf


@dataclass(slots=True, eq=False)
class Course:
    state: NodeState
    plan: Plan = field(default_factory=lambda: Plan(Step.REPORT))
    replan_at: float = -math.inf
    was_silent: bool = False
    is_closed: bool = False
    stored_mark: Mark | None = None
    over_at: float = math.inf  # Since when its notice has been gone.
    hold: Held | None = None
    emptying: Emptying | None = None

    needs_write: bool = False
    is_writing: bool = False
    write_at: float = -math.inf
    failed_writes: int = 0
    write_failure: str = ""

    counted_as: tuple[str, str] | None = None  # Its labels in the gauge of notices.
    said: dict[str, str] = field(default_factory=dict)  # The last thing said on each subject.

    @property
    def wanted_mark(self) -> Mark | None:
        mark, is_empty = self.plan.mark, self.emptying.is_empty if self.emptying else None
        if mark is None or is_empty is None:
            return mark
        return replace(mark, state=DrainState.DRAINED if is_empty else DrainState.DRAINING)


def concerns_the_drain(node: Node) -> bool:
    has_notice = any(condition.status != "False" for condition in node.notice_conditions)
    return has_notice or LEAVING in node.taints or NOTICE_ANNOTATION in node.annotations
