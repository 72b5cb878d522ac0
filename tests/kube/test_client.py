"""Deadlines, size limits and pages, on a real API server."""

import re
import tracemalloc

import pytest

from nodelife.core.model import node as node_model
from nodelife.kube import paths, workloads
from nodelife.kube.cluster import NODES, ClusterReader
from nodelife.kube.errors import KubeError
from nodelife.kube.shapes import Object
from nodelife.kube.writer import ClusterWriter
from nodelife.sandbox.workloads import run_pod

HEAVY = {"example.invalid/state": "x" * 120_000, "nodelife.io/other": "x" * 60_000, "nodelife.io/taints": "x" * 70_000}


def add_node(sandbox, name, annotations=None):
    sandbox.api.post(paths.NODES, {"metadata": {"name": name, "annotations": annotations}})


@pytest.mark.parametrize("spoiled", ["drip headers", "drip body"])
@pytest.mark.parametrize("work", ["list", "write", "watch"])
def test_an_answer_that_drips_runs_into_the_deadline(sandbox, proxy, client, monkeypatch, work, spoiled):
    add_node(sandbox, "a", {"padding": "x" * 1000})
    node = ClusterReader(client).node("a")
    request = {
        "list": lambda: NODES.read(client),
        "write": lambda: ClusterWriter(client).edit(node, node_model.Edit(None, {"nodelife.io/taints": "a"})),
        "watch": lambda: next(client.lines(f"{paths.NODES}?watch=true", 600, lambda abort: None)),
    }[work]
    proxy.spoil = lambda method, path: spoiled

    with monkeypatch.context() as patch, pytest.raises(KubeError, match="timed out"):
        patch.setattr("nodelife.kube.client.TIMEOUT", 0.7)
        patch.setattr("nodelife.kube.client.LIST_TIMEOUT", 0.7)
        request()

    proxy.spoil = lambda method, path: None
    assert list(NODES.read(client)[0]) == ["a"]


def test_an_answer_without_end_is_refused_at_the_limit(proxy, client):
    proxy.spoil = lambda method, path: "endless"

    with pytest.raises(KubeError, match="above the limit of 16 MiB"):
        NODES.read(client)
    with pytest.raises(KubeError, match="404: its reason could not be read"):
        client.call("GET", f"{paths.NODES}/absent", Object)


def test_a_read_is_sent_again_when_its_connection_is_closed_and_a_write_is_not(proxy, client):
    proxy.spoil = lambda method, path: "lose" if len(proxy.requests) in (1, 3) else None

    assert not ClusterReader(client).paused()
    with pytest.raises(KubeError, match="Remote end closed"):
        client.call("POST", paths.NODES, Object, {"metadata": {"name": "a"}})

    assert [method for method, _ in proxy.requests] == ["GET", "GET", "POST"]


def test_a_429_says_how_long_to_wait(proxy, client):
    proxy.intercept = lambda method, path: 429

    with pytest.raises(KubeError) as refusal:
        ClusterReader(client).paused()

    assert (refusal.value.status, refusal.value.retry_after) == (429, 1)


def test_heavy_nodes_come_in_small_pages_and_leave_their_weight_behind(sandbox):
    names = [f"node-{number:03}" for number in range(120)]
    for name in names:
        add_node(sandbox, name, HEAVY)
    client = sandbox.client()

    tracemalloc.start()
    sandbox.callback(tracemalloc.stop)
    nodes, _ = NODES.read(client)
    kept, peak = tracemalloc.get_traced_memory()

    assert list(nodes) == names
    assert kept < 2 << 20 and peak < 40 << 20  # Read as one page, they take 60 MiB.


def test_every_annotation_that_we_use_is_kept_however_heavy_the_others_are(sandbox, client):
    keys = {value for name, value in vars(node_model).items() if re.fullmatch(r"[A-Z_]+_(ANNOTATION|MARK)", name)}
    ours = dict.fromkeys(keys - {node_model.PAUSED_ANNOTATION}, "set")
    add_node(sandbox, "a", ours | {"a.invalid/theirs": "x" * 100_000})

    assert ClusterReader(client).node("a").annotations == ours


@pytest.mark.parametrize(("nodes", "selected"), [("", 0), ("a", 1), ("ab", 2), ("abcde", 0)])
def test_pods_are_read_fresh_by_node_or_in_one_pass(sandbox, proxy, client, monkeypatch, nodes, selected):
    monkeypatch.setattr(workloads, "_PAGE_SIZE", 2)
    for node in "abcdefghij":
        run_pod(sandbox.api, f"on-{node}", node)

    pods = ClusterReader(client).pods(set(nodes))

    assert sorted(pod.name for pod in pods) == [f"on-{node}" for node in nodes]
    assert sum("fieldSelector" in path for _, path in proxy.requests) == selected
    assert not any("resourceVersion" in path for _, path in proxy.requests)


def test_many_heartbeats_take_one_request(sandbox, proxy, client):
    names = [vm.hostname for vm in sandbox.live(sandbox.cloud.scale_set("pool", 4))]

    assert list(ClusterReader(client).heartbeats([*names[:3], "absent"])) == names[:3]
    assert len(proxy.requests) == 1
