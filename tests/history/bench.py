"""The real controller with its keeper, on a clock that the test turns, a simulated Azure and simulated kubelets.

The controller only pretends to write, so a test tells the listeners itself what it would have done.
"""

import itertools
import random
import time
from dataclasses import replace

import msgspec

from nodelife.azure.cache import Lifetimes, MachineCache
from nodelife.azure.compute import Compute
from nodelife.azure.http import wire
from nodelife.azure.http.requester import Requester
from nodelife.controller.act.servers import Servers
from nodelife.controller.loop import Controller
from nodelife.controller.state import Deletion
from nodelife.controller.tasks import Tasks
from nodelife.controller.telemetry.journal import Journal
from nodelife.controller.telemetry.listener import Finding
from nodelife.controller.telemetry.metrics import Metrics
from nodelife.core.brakes import Lock
from nodelife.core.model.decision import Now
from nodelife.core.model.ids import parse_provider_id
from nodelife.core.model.knock import Heard, Reply
from nodelife.core.model.node import Node, Renewal
from nodelife.core.model.policy import Policy
from nodelife.history.keeper import Keeper, Keeping
from nodelife.sandbox.arm import Arm
from nodelife.sandbox.cloud import Cloud
from nodelife.sandbox.exchange import Request

_URL = "https://azure.invalid"


class Surroundings:
    """What replicas share: the time, Azure, the machines and the cluster. No knock leaves this object."""

    is_public_cloud = True

    def __init__(self):
        self.steady, self.began, self.cloud, self.replicas = 0.0, time.time(), Cloud(), []
        self.arm = Arm(self.cloud, _URL, self.clock)
        self.nodes, self.leases, self.silent, self.answers, self._versions = {}, {}, set(), {}, itertools.count(1)
        self._machines = {}  # By address.

    def clock(self):
        return self.steady

    def now(self):
        return Now(self.steady, self.began + self.steady)

    def send(self, method, target, body=None):
        response = self.arm.answer(Request.to(method, target))
        headers = {name.lower(): value for name, value in response.headers.items()}
        return wire.Reply(response.status, msgspec.json.encode(response.body), headers)

    def target_of(self, link):
        return wire.target_at(_URL, link)

    def api_version(self, *, scale_set):
        return "2024-11-01"

    def knock(self, endpoints):
        """A machine is dark, unless `answers` has its name."""
        return [Reply(self.answers.get(self._machines[host].hostname, Heard.NOTHING), "") for host, _ in endpoints]

    def time(self):
        return self.now().cluster

    def heartbeats(self, names):
        return {name: self.leases[name] for name in names if name in self.leases}

    def node(self, name):
        return self.nodes.get(name)

    def pods(self, nodes):
        return []

    attachments = local_claims = pods

    def paused(self):
        return frozenset()

    def lock(self):
        return Lock()

    def join(self, vm, uid="first", **fields):
        address = f"127.9.{len(self._machines) // 250}.{len(self._machines) % 250 + 1}"
        self._machines[address] = vm
        usual = {"provider_id": vm.provider_id, "system_uuid": vm.vm_id, "address": address, "kubelet_port": 10250}
        return self.put(Node(vm.hostname, f"{vm.hostname}-{uid}", "", 0, ready="True", **usual | fields))

    def put(self, node):
        node = self.nodes[node.name] = replace(node, version=str(next(self._versions)))
        for replica in self.replicas:
            replica.view.node_changed(node.name, node)
        return node

    def remove(self, name):
        del self.nodes[name]
        for replica in self.replicas:
            replica.view.node_changed(name, None)

    def add_witness(self):
        (vm,) = self.cloud.scale_set("witnesses", 1)
        self.answers[self.join(vm).name] = Heard.KUBELET
        return vm

    def tell(self, event, node, **fields):
        for replica in self.replicas:
            replica.tell(event, node, **fields)

    def delete_nodes(self, vms, **fields):
        """Someone else deletes them."""
        for vm in vms:
            self.remove(self.join(vm, **fields).name)

    def run_for(self, seconds, step=0.5):
        end = self.steady + seconds
        while self.steady < end:
            self.steady += step
            renewal = Renewal(str(self.steady // 5))
            self.leases |= dict.fromkeys(self.nodes.keys() - self.silent, renewal)
            for replica in self.replicas:
                replica.turn()


class Log(list):
    def __getattr__(self, level):
        return lambda event, **fields: self.append({"level": level, "event": event, **fields})


class Replica:
    def __init__(self, world, store=None, *, ttl=86400, dry_run=False, optional=False, leads=True, **policy):
        self.world, self.log, self._jobs, self.leads, self.ledger = world, Log(), [], leads, ""
        self.journal = Journal(self.log, Metrics(), world.clock)
        self.tasks = Tasks(lambda lane, job: self._jobs.append(job), world.clock)
        self.compute = compute = Compute(Requester(world, world.clock, rng := random.Random(1)))
        cache = MachineCache(compute, Lifetimes(), world.clock, rng)
        servers = Servers(compute, cache, world, None, world.knock, self, lambda *feeds: None)
        self.controller = Controller(Policy(verify_ids=False, **policy), servers, self.tasks, self.journal)
        self.keeper = Keeper(self.controller, store, Keeping(store and ttl, optional=optional), dry_run=dry_run)
        self.view = self.controller.view
        self.controller.leases.listed(world.leases, world.steady)
        self.controller.nodes_listed(world.nodes)
        self.controller.turn()
        world.replicas.append(self)

    def term(self):
        return 1 if self.leads else None

    def stop(self):
        self.world.replicas.remove(self)

    def turn(self):
        for name, lease in self.world.leases.items():
            self.controller.heartbeats.heard(name, lease, self.world.steady)
        self.controller.turn()
        while self._jobs:
            jobs, self._jobs = self._jobs, []
            self.world.steady += 0.001  # A read tells nothing new unless it is later than the last.
            for job in jobs:
                job()
            self.controller.turn()

    def tell(self, event, node, **fields):
        unchecked = {"instance": "unchecked", "reason": None, "message": "", "silent_since": None, "reads": ()}
        finding = Finding(node, parse_provider_id(node.provider_id), **unchecked | fields)
        self.journal.tell(lambda listener: getattr(listener, event)(finding))

    def delete(self, node):
        """As nodelife's own deletion."""
        self.tell("deleted", node, instance="gone")
        self.view.states[node.name].deletion = Deletion.DONE
        self.journal.dry_run = False
        if node.finalizers:
            self.world.put(replace(node, deleting=True))
        else:
            self.world.remove(node.name)

    def release(self, node, pods, disks=()):
        self.journal.tell(lambda listener: listener.released(node, pods, disks))

    def warnings(self):
        return [line for line in self.log if line["level"] == "warning"]

    def metric(self, name):
        return self.journal.metrics.registry.get_sample_value(f"nodelife_{name}")
