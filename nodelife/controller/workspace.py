"""What the parts of the controller share. Only the loop's thread touches it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TypeVar
from weakref import WeakKeyDictionary

from nodelife.controller.agenda import Agenda
from nodelife.controller.observe.view import View
from nodelife.controller.setbacks import Setbacks
from nodelife.controller.state import NodeState
from nodelife.controller.tasks import Tasks
from nodelife.controller.telemetry.journal import Journal
from nodelife.core.brakes import Brakes
from nodelife.core.decide import decide
from nodelife.core.model.answers import Deferred, Unknown
from nodelife.core.model.decision import Action, Decision, Now, Phase
from nodelife.core.model.policy import Policy
from nodelife.core.model.reasons import Reason
from nodelife.kube.client import KubeError

_Result = TypeVar("_Result")
_REST_AFTER_A_FAULT = 30.0


@dataclass(slots=True)
class Workspace:
    """`decide`, `ask_azure` and `call_cluster` keep a fault in our own code to the Nodes that it concerns."""

    policy: Policy
    clock: Callable[[], float]
    now: Callable[[], Now]
    tasks: Tasks
    agenda: Agenda
    view: View
    setbacks: Setbacks
    brakes: Brakes
    journal: Journal
    # The Nodes whose cordon was refused, with the refusal and the silence that it came in. They are not released.
    cordon_refusals: WeakKeyDictionary[NodeState, tuple[KubeError, float]] = field(default_factory=WeakKeyDictionary)

    def decide(self, state: NodeState) -> Decision:
        return self.setbacks.apply(state, self.decide_regardless_of_setbacks(state))

    def decide_regardless_of_setbacks(self, state: NodeState) -> Decision:
        try:
            policy = replace(self.policy, release=False) if self.cordon_refusal(state) else self.policy
            return decide(state.facts, policy, self.brakes, self.now())
        except Exception as error:
            message, due = self.journal.fault(error), self.clock() + _REST_AFTER_A_FAULT
            return Decision(Action.HOLD, Reason.INTERNAL_ERROR, message, Phase.STUCK, due=due)

    def cordon_refusal(self, state: NodeState) -> KubeError | None:
        error, silent_at = self.cordon_refusals.get(state, (None, None))
        return error if silent_at == state.facts.silent_at else None

    def no_answer(self, states: Iterable[NodeState], answer: Unknown | Deferred) -> None:
        for state in states:
            if isinstance(answer, Unknown) and answer.read:
                self.view.note(state, answer.read, "failed read")
            self.setbacks.no_answer(state, answer)
            self.agenda.set_aside(state)

    def touch_silent_nodes(self) -> None:
        """For when something has changed that bears on them all, such as a brake."""
        for scope in self.view.silent.groups():
            for state in self.view.silent.within(scope):
                self.agenda.touch(state)
