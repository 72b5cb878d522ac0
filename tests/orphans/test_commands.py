"""The commands that an operator is given for a hung machine."""

import shlex

import pytest

from nodelife.azure.commands import freeing_command
from nodelife.core.model.ids import MachineId, Scope
from nodelife.core.model.node import Node

POOL = {"kubernetes.azure.com/agentpool": "batch", "topology.kubernetes.io/region": "westeurope"}
NODE_GROUP = "kubernetes.azure.com/cluster"


def advice(group="rg", scale_set="pool", name="3", labels=None, tags=()):
    node = Node("node3", "uid", "1", 0, labels=labels or {})
    return freeing_command(node, MachineId(Scope("sub", group, scale_set), name), tags)


def test_a_plain_machine_is_powered_off_without_waiting_for_its_system():
    assert [advice().command, advice(scale_set=None, name="vm-1").command] == [
        "az vmss stop --subscription sub --resource-group rg --name pool --instance-ids 3 --skip-shutdown",
        "az vm stop --subscription sub --resource-group rg --name vm-1 --skip-shutdown",
    ]


@pytest.mark.parametrize(
    ("group", "labels", "tags", "cluster"),
    [
        ("mc_shop_blue_westeurope", {NODE_GROUP: "MC_Shop_Blue_westeurope"}, (), ("Shop", "Blue")),
        ("mc_shop_blue_westeurope", {}, (), ("shop", "blue")),
        ("nodes", {}, (("aks-managed-cluster-name", "b_1"), ("aks-managed-cluster-rg", "shop")), ("shop", "b_1")),
        ("mc_my_shop_blue_westeurope", {}, (), None),
        ("mc_shop_blue_nodes", {}, (), None),
        (f"mc_my_shop_{'b' * 60}_westeurope", {NODE_GROUP: f"MC_my_shop_{'b' * 52}"}, (), None),
        ("nodes", {}, (), None),
    ],
)
def test_on_aks_the_cluster_is_named_only_where_it_is_certain(group, labels, tags, cluster):
    given = advice(group, labels=POOL | labels, tags=tags)

    cluster_group, name = cluster or ("CLUSTER_GROUP", "CLUSTER_NAME")
    assert given.command == (
        f"az aks nodepool delete-machines --subscription sub --resource-group {cluster_group} --cluster-name {name} "
        "--nodepool-name batch --machine-names node3"
    )
    assert (f"az group show --subscription sub --name {group} --query tags" in given.note) == (cluster is None)


@pytest.mark.parametrize(("vm", "claim"), [("aks-spot-x7k2p", "spot-x7k2p"), ("aks-other-1-vm", "NODECLAIM")])
def test_karpenter_is_asked_to_delete_its_own_machine(vm, claim):
    given = advice("mc_shop_blue_westeurope", None, vm, POOL | {"karpenter.sh/nodepool": "spot"})

    assert given.command == f"kubectl delete nodeclaim {claim}"
    assert ("kubectl get nodeclaims" in given.note) == (claim == "NODECLAIM")


def test_names_from_a_provider_id_stay_text():
    command = advice("rg(1)'$(id)", None, "--ids").command

    assert shlex.split(command)[5:] == ["--resource-group", "rg(1)'$(id)", "--name=--ids", "--skip-shutdown"]
