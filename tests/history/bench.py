"""The recorder and the audit on a clock that the test turns, with the real Compute client and a simulated Azure."""

import random
import time
from types import SimpleNamespace

import msgspec

from nodelife.azure.cache import Lifetimes, MachineCache
from nodelife.azure.compute import Compute
from nodelife.azure.http.requester import Requester
from nodelife.azure.http.wire import Reply, target_at
from nodelife.azure.lookup import Lookup
from nodelife.controller.state import NodeState
from nodelife.controller.tasks import Tasks
from nodelife.controller.telemetry.journal import Journal
from nodelife.controller.telemetry.listener import Finding
from nodelife.controller.telemetry.metrics import Metrics
from nodelife.core.eligibility import eligibility_of
from nodelife.core.facts import Facts
from nodelife.core.model.decision import Now
from nodelife.core.model.ids import parse_provider_id
from nodelife.core.model.node import Node
from nodelife.core.model.policy import Policy
from nodelife.history.keeper import Keeper, Keeping
from nodelife.sandbox.arm import Arm
from nodelife.sandbox.cloud import Cloud
from nodelife.sandbox.exchange import Request

_URL = "https://azure.invalid"


class Surroundings:
    """What replicas share: the time, Azure and the Nodes."""

    is_public_cloud = True

    def __init__(self):
        self.steady, self.began, self.cloud, self.states, self.replicas = 0.0, time.time(), Cloud(), {}, []
        self.arm = Arm(self.cloud, _URL, self.clock)

    def clock(self):
        return self.steady

    def now(self):
        return Now(self.steady, self.began + self.steady)

    def send(self, method, target, body=None):
        response = self.arm.answer(Request.to(method, target))
        headers = {name.lower(): value for name, value in response.headers.items()}
        return Reply(response.status, msgspec.json.encode(response.body), headers)

    def target_of(self, link):
        return target_at(_URL, link)

    def api_version(self, *, scale_set):
        return "2024-11-01"

    def join(self, vm, uid="first", **fields):
        fields = {"provider_id": vm.provider_id, "system_uuid": vm.vm_id} | fields
        node = Node(vm.hostname, f"{vm.hostname}-{uid}", "1", 0, **fields)
        self.states[node.name] = NodeState(Facts(node, eligibility_of(node, Policy()), born=0), heard_at=0)
        return node

    def tell(self, event, node, **fields):
        for replica in self.replicas:
            replica.tell(event, node, **fields)

    def delete_nodes(self, vms, **fields):
        """Someone else deletes them."""
        for vm in vms:
            node = self.join(vm, **fields)
            del self.states[node.name]
            self.tell("deleted_by_other", node)

    def run_for(self, seconds, step=0.5):
        end = self.steady + seconds
        while self.steady < end:
            self.steady += step
            for replica in self.replicas:
                replica.turn()


class Log(list):
    def __getattr__(self, level):
        return lambda event, **fields: self.append({"level": level, "event": event, **fields})


class Replica:
    def __init__(self, world, store=None, *, ttl=86400, dry_run=False, optional=False):
        self.world, self.log, self._jobs = world, Log(), []
        self.journal = Journal(self.log, Metrics(), world.clock)
        self.tasks = Tasks(lambda lane, job: self._jobs.append(job), world.clock)
        self.view = SimpleNamespace(states=world.states, synced=True, now=world.now, policy=Policy())
        self.actor = SimpleNamespace(writing=False)
        parts = {"tasks": self.tasks, "view": self.view, "journal": self.journal, "actor": self.actor}
        self.controller = SimpleNamespace(**parts, deciding=True, has_urgent_work=False)
        rng = random.Random(1)
        self.compute = Compute(Requester(world, world.clock, rng))
        lookup = Lookup(self.compute, MachineCache(self.compute, Lifetimes(), world.clock, rng), world.clock)
        self.keeper = Keeper(self.controller, lookup, store, Keeping(store and ttl, optional=optional), dry_run=dry_run)
        world.replicas.append(self)

    def stop(self):
        self.world.replicas.remove(self)

    def turn(self):
        self.tasks.run_pending(self.world.steady)
        while self._jobs:
            self._jobs.pop(0)()
            self.tasks.run_pending(self.world.steady)

    def tell(self, event, node, **fields):
        unchecked = {"instance": "unchecked", "reason": None, "message": "", "silent_since": None, "reads": ()}
        finding = Finding(node, parse_provider_id(node.provider_id), **unchecked | fields)
        for listener in self.journal.listeners:
            getattr(listener, event)(finding)

    def release(self, node, pods, disks=()):
        for listener in self.journal.listeners:
            listener.released(node, pods, disks)

    def warnings(self):
        return [line for line in self.log if line["level"] == "warning"]

    def metric(self, name):
        return self.journal.metrics.registry.get_sample_value(f"nodelife_{name}")
