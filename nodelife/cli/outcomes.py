"""How a Node's outcome is reported."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from nodelife.cli.command import Exit
from nodelife.core.model.decision import Phase

if TYPE_CHECKING:
    from nodelife.runtime.one_shot import Outcome


def outcome_json(outcome: "Outcome") -> dict[str, object]:
    node, decision = outcome.state.node, outcome.decision
    return {
        "name": node.name,
        "providerID": node.provider_id,
        "instance": outcome.state.facts.instance,
        "action": decision.action,
        "reason": decision.reason,
        "message": decision.message,
    }


def report_exit(outcomes: Iterable["Outcome"]) -> Exit:
    """A report does not sit out the rules' waits, so those are no failure."""
    return Exit.UNDECIDED if any(outcome.decision.phase is Phase.STUCK for outcome in outcomes) else Exit.SETTLED
