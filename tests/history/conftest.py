import pytest

from nodelife.core.model.policy import Policy
from nodelife.history.keeper import Keeper, Keeping
from nodelife.sandbox import faults
from tests.simulation.setups import logged
from tests.simulation.workers import Worker
from tests.simulation.world import World


class KeptWorld(World):
    """The simulation, in which each replica has a keeper, as in `nodelife run`."""

    def __init__(self):
        super().__init__(Policy(verify_ids=False))
        self.store, self.keeping = None, Keeping()
        self.join(self.cloud.scale_set("witnesses", 1))

    def start(self):
        replica = super().start()
        replica.keeper = Keeper(replica.controller, self.store, self.keeping)
        return replica

    def machines_under_watch(self, number, kind="scale_set", **traits):
        vms = self.join(getattr(self.cloud, kind)("pool", number, **traits))
        self.start()
        self.run_for(11)
        return vms

    def delete_nodes(self, *vms):
        """As someone else."""
        for vm in vms:
            self.cluster.remove(vm.hostname)

    def mislead(self, vm, until):
        """The machine hangs and Azure denies it, until nodelife has sent the write `until`."""
        self.stall([vm])
        self.outage(vm.id, faults.denial)
        self.run_until(lambda: self.steps(vm)[-1:] == [until])
        self.azure.outages.clear()

    def said(self, event):
        return [line.get("node") or line.get("error") for line in logged(self, event)]


@pytest.fixture
def world():
    yield KeptWorld()
    Worker.abandon_all()
