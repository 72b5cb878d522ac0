"""Reads the machines of one scope for the audit, in as few requests as it can."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from nodelife.azure.lookup import Lookup, Way
from nodelife.controller.tasks import Task, Tasks
from nodelife.core.model.answers import Answer, Deferred, Exists, Gone, Listing, Priority, Unknown
from nodelife.core.model.ids import MachineId, Scope

_LANE = "audit"
_FEW = 20  # So many may be read one by one where the list fails or has to wait.


@dataclass(frozen=True, slots=True)
class Question:
    """A list answers only if it was read `since`. An answer from a list that `needs_exact` is read again by its ID."""

    since: float
    needs_exact: Callable[[Exists | Gone], bool]


class Reader:
    def __init__(self, tasks: Tasks, lookup: Lookup) -> None:
        self._lookup, self._ask = lookup, tasks.ask_azure

    def read(self, scope: Scope, questions: Mapping[MachineId, Question], nodes: int) -> Task[dict[MachineId, Answer]]:
        """`nodes` is how many the scope still has, which tells how long its list is."""
        listing = yield from self._list(scope, questions, nodes)
        if isinstance(listing, Unknown | Deferred) and len(questions) > _FEW:
            return dict.fromkeys(questions, listing)
        answers: dict[MachineId, Answer] = {}
        if isinstance(listing, Listing):
            listed = {machine_id: listing.answer_for(machine_id) for machine_id in questions}
            answers = {key: answer for key, answer in listed.items() if not questions[key].needs_exact(answer)}
            if not listing.machines and not listing.scope_is_missing:  # A missing role also gives an empty list.
                sample = yield from self._get(next(iter(questions)))
                if isinstance(sample, Unknown | Deferred):
                    return dict.fromkeys(questions, sample)
                if isinstance(sample, Exists):
                    answers = {}
        deferred = None
        for machine_id in questions:
            if machine_id not in answers:
                answers[machine_id] = answer = deferred or (yield from self._get(machine_id))
                deferred = answer if isinstance(answer, Deferred) else None
        return answers

    def _list(
        self, scope: Scope, questions: Mapping[MachineId, Question], nodes: int
    ) -> Task[Listing | Unknown | Deferred | None]:
        """None where exact reads are cheaper."""
        cached = self._lookup.cache.cached(scope)
        if cached and cached.read.asked_at >= max(question.since for question in questions.values()):
            return cached
        # Where both cost the same, exact reads win: lists are scarce, and a first look may need the next one.
        if self._lookup.way(scope, len(questions) - 1, Priority.BACKGROUND, size=nodes + len(questions)) is Way.EXACT:
            return None
        return (yield from self._ask(_LANE, partial(self._lookup.cache.refresh, scope, Priority.BACKGROUND)))

    def _get(self, machine_id: MachineId) -> Task[Answer]:
        return (yield from self._ask(_LANE, partial(self._lookup.compute.get_machine, machine_id, Priority.BACKGROUND)))
