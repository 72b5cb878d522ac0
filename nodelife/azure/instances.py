"""The instance API, for other controllers."""

import contextlib
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable

from azure.core.credentials import TokenCredential

from nodelife.azure.cache import Lifetimes
from nodelife.azure.config.identity import AzureIdentity
from nodelife.azure.config.settings import AzureConfig, config_from_file
from nodelife.azure.http.connection import Connection, rotating_connection
from nodelife.azure.http.patience import patiently
from nodelife.azure.http.wire import Wire
from nodelife.azure.lookup import Lookup
from nodelife.core.errors import InvalidProviderID, NodelifeError, UnknownInstanceState
from nodelife.core.model.answers import Exists, Gone, Listing, Priority, Unknown
from nodelife.core.model.ids import MachineId, parse_provider_id
from nodelife.core.model.machine import Machine
from nodelife.core.text import excerpt


class Instances:
    """Answers whether Azure machines exist or are shut down. Thread-safe.

    "Exists" may come from a cache. "Does not exist" is always Azure's fresh answer about the exact ID.
    Anything else raises UnknownInstanceState. Build one with `from_cloud_config` or `from_credential`.
    """

    def __init__(
        self, wire: Callable[[], Wire], lifetimes: Lifetimes, reload: Callable[[], bool] = lambda: False
    ) -> None:
        self._lookup = Lookup.over(wire, lifetimes)
        self._compute, self._cache = self._lookup.compute, self._lookup.cache
        self._reload = reload

    @classmethod
    def from_cloud_config(cls, path: str | os.PathLike[str] | None = None) -> "Instances":
        """Reads azure.json and the environment as the controller does. Raises ConfigError."""
        connection = rotating_connection(lambda: config_from_file(os.fspath(path) if path else None, os.environ))
        config = connection.current.config
        lifetimes = Lifetimes(config.scale_set_ttl, config.group_ttl, config.cache_jitter)
        return cls(lambda: connection.current, lifetimes, connection.reload)

    @classmethod
    def from_credential(
        cls,
        credential: TokenCredential,
        *,
        cloud: str = "",
        resource_manager_endpoint: str = "",
        cache_ttl: float = 600,
    ) -> "Instances":
        """`cloud` and `resource_manager_endpoint` mean what they do in azure.json. Raises ConfigError."""
        config = AzureConfig(source="the arguments", cloud=cloud, endpoint=resource_manager_endpoint)
        connection = Connection(config, AzureIdentity(type(credential).__name__, lambda login: credential))
        return cls(lambda: connection, Lifetimes(cache_ttl, cache_ttl))

    def instance_exists_by_provider_id(self, provider_id: str) -> bool:
        return self.instances_exist_by_provider_id([provider_id])[provider_id]

    def instance_shutdown_by_provider_id(self, provider_id: str) -> bool:
        """True where the machine is stopped, deallocating or deallocated. A machine that is gone is not shut down."""
        return self.instances_shutdown_by_provider_id([provider_id])[provider_id]

    def instances_exist_by_provider_id(self, provider_ids: Iterable[str]) -> dict[str, bool]:
        return {text: machine is not None for text, machine in self._find(provider_ids, with_power=False).items()}

    def instances_shutdown_by_provider_id(self, provider_ids: Iterable[str]) -> dict[str, bool]:
        machines = self._find(provider_ids, with_power=True)
        return {text: machine is not None and machine.is_shut_down for text, machine in machines.items()}

    def refresh(self, provider_id: str | None = None) -> None:
        """Lists that machine's scale set or group again now, or with no argument forgets all that is cached."""
        if provider_id is None:
            self._cache.clear()
            return
        scope, asked_at = parse_provider_id(provider_id).scope, time.monotonic()
        while True:
            result = patiently(self._cache.refresh, scope)
            if isinstance(result, Unknown):
                raise self._unknown(result)
            if result.read.asked_at >= asked_at:  # A refresh that we merely joined may predate the caller's news.
                return

    def _find(self, provider_ids: Iterable[str], *, with_power: bool) -> dict[str, Machine | None]:
        if isinstance(provider_ids, str):
            raise TypeError("expected several provider IDs, not one string")
        machine_ids = {text: _parse_naming_it(text) for text in provider_ids}
        listed = self._listed(set(machine_ids.values()))
        found = {machine_id: self._machine(machine_id, listed[machine_id], with_power) for machine_id in listed}
        return {text: found[machine_id] for text, machine_id in machine_ids.items()}

    def _listed(self, machine_ids: set[MachineId]) -> dict[MachineId, Exists | Gone | None]:
        """What the lists say. A throttled list is no error, since exact reads have a bucket of their own."""
        listed = {machine_id: self._lookup.cached(machine_id) for machine_id in machine_ids}
        unanswered = Counter(machine_id.scope for machine_id, answer in listed.items() if answer is None)
        for scope, asking in unanswered.items():
            if not self._lookup.should_list(scope, asking, Priority.PROOF):
                continue
            result = self._cache.refresh(scope)
            if isinstance(result, Listing):
                listed |= {one: result.answer_for(one) for one in machine_ids if one.scope == scope}
            elif isinstance(result, Unknown) and not (result.read and result.read.status == 429):
                raise self._unknown(result)
        return listed

    def _machine(self, machine_id: MachineId, listed: Exists | Gone | None, with_power: bool) -> Machine | None:
        """Here a machine that is powered off and being deleted counts as gone."""
        if isinstance(listed, Exists) and (listed.machine.power or not with_power) and not _is_as_good_as_gone(listed):
            return listed.machine
        answer = patiently(self._compute.get_machine, machine_id)
        if isinstance(answer, Unknown):
            raise self._unknown(answer)
        if not isinstance(answer, Exists) or _is_as_good_as_gone(answer):
            return None
        if with_power and answer.machine.power in (None, "unknown"):
            raise UnknownInstanceState(f"Azure gave no power state for {machine_id.resource_id}.")
        return answer.machine

    def _unknown(self, answer: Unknown) -> UnknownInstanceState:
        if answer.read and answer.read.status in (0, 401):
            with contextlib.suppress(NodelifeError):  # The caller gets the first error; the old version stays in use.
                if self._reload():
                    self._compute.requester.forgive()
        return UnknownInstanceState(answer.message)


def _is_as_good_as_gone(answer: Exists) -> bool:
    return answer.machine.is_being_deleted and answer.machine.is_powered_off


def _parse_naming_it(text: str) -> MachineId:
    try:
        return parse_provider_id(text)
    except InvalidProviderID as error:
        raise InvalidProviderID(f"{error} It is: {excerpt(text) or 'empty'}") from None
