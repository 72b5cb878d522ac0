"""What the controller tells those that keep a Node's story: the records and the audit."""

from collections.abc import Sequence
from dataclasses import dataclass

from nodelife.core.model.answers import Entry
from nodelife.core.model.ids import MachineId
from nodelife.core.model.node import Node
from nodelife.core.model.reasons import Reason


@dataclass(frozen=True, slots=True)
class Finding:
    """What was known of a Node at one moment."""

    node: Node
    machine_id: MachineId | None
    instance: str  # "exists", "gone", "unknown" or "unchecked".
    reason: Reason | None  # None where nothing had been decided.
    message: str
    silent_since: float | None  # In cluster time. None for a heartbeating Node.
    reads: tuple[Entry, ...]


class Listener:
    """Called on the loop's thread, by the replica that decides. In a dry run the calls tell what it would have done."""

    def releasing(self, finding: Finding) -> None:
        """The Node's release has begun, or is being resumed. May repeat."""

    def released(self, node: Node, pods: Sequence[str], disks: Sequence[str]) -> None:
        """These pods were deleted, and these disks are free to detach. Each call adds to the earlier ones."""

    def drained(self, finding: Finding, pods: Sequence[str]) -> None:
        """These pods were evicted from a live Node, on Azure's advance notice. Each call adds to the earlier ones."""

    def deleted(self, finding: Finding) -> None:
        """nodelife deleted the Node."""

    def returned(self, finding: Finding) -> None:
        """The release was taken back, since the kubelet returned or the machine was found running."""

    def deleted_by_other(self, finding: Finding) -> None:
        """Someone else has deleted the Node. This comes for skipped Nodes, and on a standby too."""
