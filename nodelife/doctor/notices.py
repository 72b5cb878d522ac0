"""Where each pool's advance notices would come from."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from nodelife.core.model.node import AGENT_CONDITION, NOTICE_CONDITIONS, Node
from nodelife.core.text import count, excerpt
from nodelife.doctor.checks import Check, Grade

_AKS_LABEL = "kubernetes.azure.com/cluster"
_MEND_AKS = "AKS's node problem detector writes these conditions. Check that it runs on the pool's machines."
_MEND_MISSING = "Run `nodelife agent` on these machines: agent.enabled in the chart, or manifests/agent."
_MEND_UNKNOWN = "Check that the machines can reach their metadata service. The agent's log tells why it cannot."


def check_notices(nodes: Iterable[Node], pool_of: Callable[[Node], str]) -> Iterator[Check]:
    """For the Nodes that nodelife would drain. A condition that is False shows that something is watching."""
    pools: dict[str, list[Node]] = {}
    for node in nodes:
        pools.setdefault(pool_of(node), []).append(node)
    for pool, members in sorted(pools.items()):
        yield _check_pool(f"Pool {excerpt(pool, 80)}", members)


def _check_pool(pool: str, nodes: list[Node]) -> Check:
    sources = [[one.type for one in node.notice_conditions if one.status in ("True", "False")] for node in nodes]
    seen = Counter(source for found in sources for source in found)
    named = " and ".join(
        f"`nodelife agent` ({source})" if source == AGENT_CONDITION else f"AKS ({source})"
        for source in NOTICE_CONDITIONS
        if seen[source]
    )
    deaf = [node for node, found in zip(nodes, sources, strict=True) if not found]
    if not deaf:
        return Check("notices", Grade.OK, f"{pool}: notices would come from {named}.")
    others = f" For the others they would come from {named}." if named else ""
    message = f"{pool}: no notice would come for {len(deaf)} of {count(len(nodes), 'Node')}, so no drain.{others}"
    if any(node.notice_conditions for node in deaf):
        return Check("notices", Grade.WARN, f"{message} A condition is Unknown.", _MEND_UNKNOWN)
    return Check("notices", Grade.WARN, message, _MEND_AKS if _AKS_LABEL in deaf[0].labels else _MEND_MISSING)
