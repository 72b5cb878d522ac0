"""Whose a machine without a Node is."""

import uuid

import pytest

from nodelife.azure.tags import tags_from
from nodelife.core.model.ids import MachineId, Scope
from nodelife.core.model.machine import Machine
from nodelife.core.model.node import MANAGED_LABEL, Node
from nodelife.orphans.claims import Claims
from nodelife.orphans.ownership import Ownership

CAPI, KARPENTER = "sigs.k8s.io_cluster-api-provider-azure_cluster_", "karpenter.azure.com_cluster"
SUFFIX = "aks-managed-resourceNameSuffix"


def machine(name, tags, group="rg", scale_set=None, **traits):
    machine_id = MachineId(Scope("sub", group, scale_set), name)
    return Machine(machine_id, str(uuid.uuid4()), tags=tags_from(tags), **traits)


def ownership_of(known, **traits):
    node = Node("node", "uid", "1", 0, **{"provider_id": known.id.resource_id, "system_uuid": known.vm_id, **traits})
    (ownership := Ownership()).learn(Claims([node]), [known])
    return ownership


@pytest.mark.parametrize(
    ("known", "other", "is_ours"),
    [
        ({KARPENTER: "blue", "karpenter.sh_nodepool": "a"}, {KARPENTER: "Blue", "karpenter.sh_nodepool": "b"}, True),
        ({"KubernetesCluster": "blue"}, {"kubernetescluster": "blue", "env": "test"}, True),
        ({f"{CAPI}blue": "owned"}, {f"{CAPI}blue": "owned", "cluster-autoscaler-name": "blue"}, True),
        ({f"{CAPI}blue": "owned"}, {f"{CAPI}blue-2": "owned"}, False),
        ({"kubernetes.io_cluster.a-x1": "owned"}, {"kubernetes.io_cluster.a-x1": "owned"}, True),
        ({SUFFIX: "1234", "cluster": "prod"}, {SUFFIX: "5678", "cluster": "prod"}, False),
        ({"cluster": "prod"}, {"cluster": "prod", KARPENTER: "green"}, False),
        ({"cluster": "blue"}, {"redis-cluster": "blue"}, False),
        ({"cluster": "blue", "env": "prod"}, {"env": "prod"}, False),
        ({"env": "prod"}, {"env": "prod"}, False),
        ({"cluster-autoscaler-enabled": "true"}, {"cluster-autoscaler-enabled": "true"}, False),
        ({"aks-managed-poolName": "system"}, {"aks-managed-poolName": "system"}, False),
        ({}, {}, False),
    ],
)
def test_only_a_tag_that_names_this_cluster_makes_a_standalone_vm_ours(known, other, is_ours):
    assert ownership_of(machine("known", known)).includes(machine("other", other)) == is_ours


def test_on_aks_karpenters_last_vm_is_known_by_the_name_of_the_node_resource_group():
    group = "mc_shop_blue_westeurope"
    ownership = ownership_of(machine("0", {SUFFIX: "1234"}, group, "system"))

    assert [ownership.includes(machine("vm", {KARPENTER: name}, group)) for name in ("blue", "green")] == [True, False]


@pytest.mark.parametrize("traits", [{"provider_id": "k3s://node"}, {"system_uuid": ""}])
def test_either_id_of_a_node_can_show_that_its_set_is_ours(traits):
    ownership = ownership_of(machine("0", {}, scale_set="pool"), **traits)

    assert ownership.doubt(machine("1", {}, scale_set="pool")) == ""


def test_another_clusters_vm_in_our_availability_set_is_not_ours():
    ownership = ownership_of(machine("known", {"cluster": "blue"}, parent="/shared"))

    others = [machine("other", tags, parent="/shared") for tags in ({}, {"cluster": "green"})]

    assert [ownership.includes(other) for other in others] == [True, False]


@pytest.mark.parametrize("traits", [{"system_uuid": str(uuid.uuid4())}, {"labels": {MANAGED_LABEL: "false"}}])
def test_a_wrong_id_or_a_guest_does_not_make_another_clusters_machines_ours(traits):
    tags = {"cluster": "green"}
    ownership = ownership_of(machine("0", tags, scale_set="theirs"), **traits)

    assert "another cluster's" in ownership.doubt(machine("1", {}, scale_set="theirs"))
    assert not ownership.includes(machine("vm", tags))
