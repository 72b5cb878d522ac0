"""What `decide` returns."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import ClassVar, NamedTuple, TypeAlias

from nodelife.core.model.answers import Priority
from nodelife.core.model.node import Edit
from nodelife.core.model.reasons import Reason


class Now(NamedTuple):
    """`steady` is our monotonic clock. `cluster` is the API server's time, for timestamps that it wrote."""

    steady: float
    cluster: float


class Action(StrEnum):
    DELETE = "delete"
    EVICT = "evict"
    DRAIN = "drain"
    TAINT = "taint"
    UNTAINT = "untaint"
    KEEP = "keep"
    HOLD = "hold"
    SKIP = "skip"


class Phase(Enum):
    SETTLED = auto()
    WORKING = auto()  # The next step is seconds away.
    WAITING = auto()  # A rule's own wait, which may take minutes.
    STUCK = auto()  # An answer was unknown or contradicted, or a write failed.


class Question(Enum):
    LOOKUP = auto()  # Azure, by the cheapest way: a cache, a list or the exact ID.
    EXACT = auto()  # Azure, by the exact ID.
    PROOF = auto()  # Azure, by the exact ID, between two reads of a witness.
    PODS = auto()  # The API server: does one of the Node's pods pass on its name?
    DISKS = auto()  # The API server: which disks are still attached?


class Verb(StrEnum):
    DELETE = "delete"
    RELEASE = "release"
    EVICT = "evict"
    TAINT = "taint"
    UNTAINT = "untaint"
    BIND = "bind"
    MARK = "mark"

    @property
    def disrupts(self) -> bool:
        """The Azure cloud-controller-manager turns the shutdown taint into an eviction, so that counts too."""
        return self not in (Verb.UNTAINT, Verb.BIND, Verb.MARK)


@dataclass(frozen=True, slots=True)
class Wait:
    """Do nothing until something changes, or the decision is due."""


@dataclass(frozen=True, slots=True)
class Ask:
    question: Question
    priority: Priority = Priority.PROOF


@dataclass(frozen=True, slots=True)
class Patch:
    """Change the Node's taints, cordon or annotations."""

    verb: Verb
    edit: Edit


@dataclass(frozen=True, slots=True)
class Release:
    """Free the Node's disks and delete its pods."""

    verb: ClassVar[Verb] = Verb.RELEASE


@dataclass(frozen=True, slots=True)
class Delete:
    verb: ClassVar[Verb] = Verb.DELETE


Write: TypeAlias = Patch | Release | Delete
Step: TypeAlias = Wait | Ask | Write

WAIT = Wait()


@dataclass(frozen=True, slots=True)
class Decision:
    """`action` is what the Node would end with. `step` is the next step towards that, and is not taken before `due`."""

    action: Action
    reason: Reason
    message: str
    phase: Phase = Phase.SETTLED
    step: Step = WAIT
    due: float | None = None
    outdates_proof: bool = False  # After this wait, the proof must be made again.
    stuck_since: float | None = None

    @property
    def verb(self) -> Verb | None:
        """What the step writes, if anything."""
        return None if isinstance(self.step, Wait | Ask) else self.step.verb

    def is_due(self, now: float) -> bool:
        return self.due is None or self.due <= now
