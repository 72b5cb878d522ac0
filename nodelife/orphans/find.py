"""Finds the machines that have no Node."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.pool import ThreadPool

from nodelife.access import Access
from nodelife.azure.compute import Listed
from nodelife.azure.http.patience import patiently
from nodelife.azure.shapes import ScaleSet
from nodelife.core.errors import ConfigError, NodelifeError
from nodelife.core.model.answers import Exists, Gone, Listing, Unknown
from nodelife.core.model.ids import Scope
from nodelife.core.model.machine import Machine
from nodelife.core.model.node import Node
from nodelife.core.text import parse_timestamp
from nodelife.history.record import Record
from nodelife.history.store import RecordStore, RecordsUnavailable
from nodelife.kube.client import KubeError
from nodelife.kube.cluster import HEARTBEATS, NODES
from nodelife.orphans.claims import Claims, former_node, reason_to_spare

_READS_AT_ONCE = 8


@dataclass(frozen=True, slots=True)
class NamedSet:
    """`members` is the scope that lists its machines. A Flex or availability set's members are plain VMs."""

    name: str
    members: Scope
    is_scale_set: bool

    def has(self, machine: Machine) -> bool:
        return machine.id.scope == self.members and machine.pool.lower() == self.name.lower()


@dataclass(slots=True)
class Survey:
    now: float
    nodes: list[Node]
    orphans: list[Machine] = field(default_factory=list)
    listed: list[Machine] = field(default_factory=list)
    unseen: list[str] = field(default_factory=list)
    live_leases: set[str] = field(default_factory=set)
    records: list[Record] = field(default_factory=list)
    why_no_records: str = ""

    def former_node(self, machine: Machine) -> str | None:
        return former_node(machine, self.records)

    def reason_to_spare(self, machine: Machine) -> str | None:
        if machine.hostname in self.live_leases:
            return "A Lease with its host name has not expired yet."
        return reason_to_spare(machine, self.now, self.former_node(machine))


class OrphanFinder:
    def __init__(self, access: Access) -> None:
        self._access, self._compute = access, access.azure.compute
        self._scopes = list(Claims(self._nodes()).scopes)

    def resolve(self, text: str) -> NamedSet:
        """Finds `NAME` or `GROUP/NAME` in the groups that the Nodes or azure.json name. Raises NodelifeError."""
        wanted_group, _, name = text.rpartition("/")
        found = [scope for scope in self._scopes if (scope.scale_set or "").lower() == name.lower()]
        sets = [NamedSet(name, scope, True) for scope in found if wanted_group.lower() in ("", scope.group.lower())]
        groups = self._groups(wanted_group)
        sets = sets or [named for group in groups if (named := self._find_in(group, name))]
        if not sets:
            where = ", ".join(group.group for group in groups) or "any known group"
            near = sorted({s.scale_set for s in self._scopes if s.scale_set and name.lower() in s.scale_set.lower()})
            hint = f" Did you mean {', '.join(near)}?" if near else ""
            raise NodelifeError(f"There is no scale set or availability set named {name} in {where}.{hint}")
        if len(sets) > 1:
            choices = " or ".join(f"{named.members.group}/{name}" for named in sets)
            raise NodelifeError(f"Several sets are named {name}. Say which: {choices}.")
        return sets[0]

    def survey(self, named: Sequence[NamedSet], tell: Callable[[str], None], *, named_only: bool = False) -> Survey:
        listings, unseen = [], []
        for scope in dict.fromkeys([*([] if named_only else self._scopes), *(one.members for one in named)]):
            tell(f"Listing {scope}")
            if isinstance(listing := self._list(scope), Unknown):
                unseen.append(f"{scope}: {listing.message}")
            elif not listing.machines and scope in self._scopes and not listing.scope_is_missing:
                unseen.append(f"{scope}: Azure lists no machines though there are Nodes; a role may be missing.")
            else:
                listings.append(listing)
        survey = Survey(self._access.kube.cluster_time(), self._nodes(), unseen=unseen)
        with_ready_nodes = Claims(node for node in survey.nodes if node.is_ready).scopes
        unseen += [
            f"{listing.scope}: Azure says that it does not exist, though some of its Nodes are Ready."
            for listing in listings
            if listing.scope_is_missing and listing.scope in with_ready_nodes
        ]
        claims, candidates = Claims(survey.nodes), []
        for listing in listings:
            survey.listed += listing.machines.values()
            found = claims.orphans_in(listing, survey.now, [one.name for one in named if one.members == listing.scope])
            candidates += [machine for machine in found if not named_only or any(one.has(machine) for one in named)]
        if candidates:
            tell("Reading each machine that has no Node")
            confirmed = self._confirm(candidates, survey)
            survey.nodes = self._nodes()  # Again, so that a Node that has joined meanwhile still claims its machine.
            survey.orphans = list(itertools.filterfalse(Claims(survey.nodes).covers, confirmed))
            self._read_traces_of_nodes(survey)
        return survey

    def _confirm(self, candidates: list[Machine], survey: Survey) -> list[Machine]:
        """Reads each by its exact ID, since a list can show deleted machines and old states."""
        with ThreadPool(_READS_AT_ONCE) as pool:  # Its threads are daemons, so Ctrl-C need not wait for Azure.
            answers = pool.map(self._get, candidates, chunksize=1)
        confirmed = []
        for listed, answer in zip(candidates, answers, strict=True):
            if isinstance(answer, Unknown):
                survey.unseen.append(f"the state of {listed.id}: {answer.message}")
                confirmed.append(listed)
            elif isinstance(answer, Exists):
                machine = answer.machine
                if machine.vm_id == listed.vm_id and machine.provisioning != "deleting":
                    confirmed.append(machine)
        return confirmed

    def _read_traces_of_nodes(self, survey: Survey) -> None:
        try:
            for name, renewal in HEARTBEATS.read(self._access.kube)[0].items():
                if survey.now - (parse_timestamp(renewal.stamp) or 0) < renewal.duration:
                    survey.live_leases.add(name)
        except KubeError as error:
            survey.unseen.append(f"the Node Leases: {error}")
        try:
            survey.records = RecordStore(self._access.kube).list()
            survey.why_no_records = "" if survey.records else "There are none: `run --history` keeps them."
        except RecordsUnavailable as error:
            survey.why_no_records = str(error)
        except KubeError as error:
            survey.unseen.append(f"the NodeRecords: {error}")

    def _get(self, machine: Machine) -> Exists | Gone | Unknown:
        return patiently(partial(self._compute.get_machine, machine.id))

    def _nodes(self) -> list[Node]:
        return list(NODES.read(self._access.kube)[0].values())

    def _list(self, scope: Scope) -> Listing | Unknown:
        return patiently(partial(self._compute.list_machines, scope))

    def _groups(self, wanted: str) -> list[Scope]:
        groups = [scope.sibling(None) for scope in self._scopes]
        with contextlib.suppress(ConfigError):  # With --azure-cli there may be no azure.json.
            groups.append(self._access.azure.config.home_scope("--scale-set"))
        if not wanted:
            return list(dict.fromkeys(groups))
        known = [group for group in groups if group.group.lower() == wanted.lower()]
        return list(dict.fromkeys(known or [Scope(group.subscription, wanted, None) for group in groups]))

    def _find_in(self, group: Scope, name: str) -> NamedSet | None:
        scale_sets: Listed[ScaleSet] | Unknown = patiently(lambda: self._compute.list_scale_sets(group))
        if isinstance(scale_sets, Unknown):
            raise NodelifeError(f"Cannot look for {name} in {group.group}; try GROUP/{name}. {scale_sets.message}")
        for scale_set in scale_sets.items:
            if scale_set.name.lower() == name.lower():
                return NamedSet(name, group if scale_set.flexible else group.sibling(name), True)
        vms, availability_set = self._list(group), NamedSet(name, group, False)
        if isinstance(vms, Unknown):
            raise NodelifeError(f"Cannot look for {name} in {group.group}; try GROUP/{name}. {vms.message}")
        return availability_set if any(map(availability_set.has, vms.machines.values())) else None
