"""For `explain`: what is left of a Node that has been deleted. This needs no Azure."""

import contextlib
import difflib
from typing import NamedTuple

from nodelife.core.errors import NodelifeError
from nodelife.core.model.node import Node
from nodelife.core.text import excerpt
from nodelife.history.record import Record
from nodelife.history.store import RecordStore
from nodelife.kube import paths
from nodelife.kube.client import KubeClient
from nodelife.kube.errors import KubeError
from nodelife.kube.shapes import Object
from nodelife.kube.volumes import local_claims
from nodelife.reports.refusals import Refusal, refusals_of, warnings_about

_MACHINES = "`nodelife orphans` lists the machines that have no Node."


class Traces(NamedTuple):
    records: list[Record]  # Newest first.
    refusals: list[Refusal]
    local_claims: list[str]


def traces_if_deleted(client: KubeClient, name: str) -> Traces | None:
    """None where the Node exists. Raises NodelifeError where nothing shows that it ever did."""
    names = [item.metadata.name for item in client.list(paths.NODES, Object)]
    if name in names:
        return None
    try:
        records, why_none = RecordStore(client).list(), "There is no record of one either."
    except KubeError as error:
        records, why_none = [], f"The records of deleted Nodes (--history) could not be read. {error}"
    traces = Traces([record for record in reversed(records) if record.node.name == name], [], [])
    uid = traces.records[0].node.uid if traces.records else ""
    with contextlib.suppress(KubeError):
        traces.refusals.extend(refusals_of(client, name, uid))
    with contextlib.suppress(KubeError):
        if uid or warnings_about(client, name):  # Any other word could name a zone, to which volumes are tied too.
            traces.local_claims.extend(claim for _, claim in local_claims(client, [Node(name, uid, "", 0)]))
    if any(traces):
        return traces
    known = list(dict.fromkeys([*names, *(record.node.name for record in records)]))
    near = difflib.get_close_matches(name.lower(), known) or [n for n in known if name and name.lower() in n][:3]
    suggestion = f" Did you mean {', '.join(near)}?" if near else ""
    raise NodelifeError(f"There is no Node named {excerpt(name)}. {why_none}{suggestion} {_MACHINES}")
