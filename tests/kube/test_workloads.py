"""Listing the pods of several Nodes, on a real API server and a clock that each request moves."""

from types import SimpleNamespace

import pytest

from nodelife.kube import workloads
from nodelife.sandbox.workloads import run_pod


@pytest.mark.parametrize(("seconds_for_a_node", "lists_of_a_node"), [(1, 6), (12, 1)], ids=["index", "old etcd"])
def test_the_quicker_way_is_taken_and_finds_each_pod_once(sandbox, monkeypatch, seconds_for_a_node, lists_of_a_node):
    for number in range(12):
        run_pod(sandbox.api, f"pod-{number}", f"node-{number}")
    client, asked = sandbox.client(), []

    def pages(path, shape, query, size, real=client.pages):
        asked.append(seconds_for_a_node if query else 0)
        for page in real(path, shape, query, size if query else 1):
            asked.append(0 if query else 0.999)
            yield page

    monkeypatch.setattr(client, "pages", pages)
    monkeypatch.setattr(workloads, "time", SimpleNamespace(monotonic=lambda: sum(asked)))

    for _ in range(2):
        pods = workloads.pods_on(client, {"node-1", "node-5", "node-9"})
        assert sorted(pod.name for pod in pods) == ["pod-1", "pod-5", "pod-9"]
    assert asked.count(seconds_for_a_node) == lists_of_a_node
