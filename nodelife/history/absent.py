"""For `explain`: whether a Node is there, and its record if it is not. This needs no Azure."""

import difflib

from nodelife.core.errors import NodelifeError
from nodelife.core.text import excerpt
from nodelife.history.record import Record
from nodelife.history.store import RecordStore
from nodelife.kube import paths
from nodelife.kube.client import KubeClient, KubeError
from nodelife.kube.shapes import Name, Shape

_MACHINES = "`nodelife orphans` lists the machines that have no Node."


class _Named(Shape):
    metadata: Name


def records_if_deleted(client: KubeClient, name: str) -> list[Record]:
    """Empty where the Node exists, and else its records, newest first. Raises NodelifeError where there is neither."""
    names = [item.metadata.name for item in client.list(paths.NODES, _Named)]
    if name in names:
        return []
    try:
        records, why_none = RecordStore(client).list(), "There is no record of one either."
    except KubeError as error:
        records, why_none = [], f"The records of deleted Nodes (--history) could not be read. {error}"
    if found := [record for record in reversed(records) if record.node.name == name]:
        return found
    known = list(dict.fromkeys([*names, *(record.node.name for record in records)]))
    near = difflib.get_close_matches(name.lower(), known) or [n for n in known if name and name.lower() in n][:3]
    suggestion = f" Did you mean {', '.join(near)}?" if near else ""
    raise NodelifeError(f"There is no Node named {excerpt(name)}. {why_none}{suggestion} {_MACHINES}")
