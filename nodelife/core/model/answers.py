"""Azure's answers. A machine exists, is gone, or is unknown, and unknown never acts."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

from nodelife.core.model.ids import MachineId, Scope
from nodelife.core.model.machine import Machine

# A 404 with any other code, such as SubscriptionNotFound, says nothing about a machine.
GONE_CODES = frozenset({"resourcenotfound", "parentresourcenotfound", "notfound", "resourcegroupnotfound"})
KNOCK = "knock"  # The operation of a Read that stands for a knock, in logs and records.


class Priority(IntEnum):
    """Whose turn it is when Azure's budget runs short. The lowest number goes first."""

    PROOF = 0
    FIRST_LOOK = 1
    ROUTINE = 2  # Checking again on a machine that was found.
    BACKGROUND = 3  # Verification, the audit and the sweep.


@dataclass(frozen=True, slots=True)
class Read:
    """One request, or all the pages of one list. Status 0 means that no reply came."""

    operation: str
    resource: str
    status: int
    code: str
    asked_at: float
    answered_at: float
    request_id: str = ""

    @property
    def is_list(self) -> bool:
        return self.operation.startswith("list")

    def is_about(self, resource_id: str) -> bool:
        return self.resource.lower() == resource_id.lower()

    @property
    def short_name(self) -> str:
        """The scale set and the machine, or else the group."""
        parts = self.resource.split("/")
        return "/".join(parts[8::2] or parts[4:5])

    def __str__(self) -> str:
        if self.operation == KNOCK:
            return f"{self.resource}: {self.code}"
        return f"{self.operation} {self.short_name}: {self.status or 'no reply'} {self.code}".rstrip()


@dataclass(frozen=True, slots=True)
class Entry:
    """A read, and what it was for."""

    read: Read
    purpose: str


@dataclass(frozen=True, slots=True)
class Exists:
    machine: Machine
    read: Read


@dataclass(frozen=True, slots=True)
class Gone:
    """One look's claim. It takes a second look and witnesses to make it proof."""

    read: Read
    whole_scale_set: bool = False


@dataclass(frozen=True, slots=True)
class Unknown:
    """`read` is None where nothing was sent, because an earlier failure closed the gate. That one was asked `since`."""

    message: str
    since: float
    retry_at: float
    read: Read | None = None


@dataclass(frozen=True, slots=True)
class Deferred:
    """Nothing was sent, because our own limiter asks for a wait."""

    retry_at: float


Answer = Exists | Gone | Unknown | Deferred


@dataclass(frozen=True, slots=True)
class Listing:
    scope: Scope
    machines: Mapping[MachineId, Machine]
    read: Read
    pages: int = 1

    @property
    def scope_is_missing(self) -> bool:
        return self.read.status == 404

    def answer_for(self, machine_id: MachineId) -> Exists | Gone:
        if machine := self.machines.get(machine_id):
            return Exists(machine, self.read)
        return Gone(self.read, whole_scale_set=self.scope_is_missing and self.scope.scale_set is not None)
