import threading

import pytest

from nodelife.kube.client import KubeClient
from nodelife.kube.cluster import NODES
from nodelife.kube.config import KubeSource
from nodelife.kube.watch import Watch
from tests.support.api_proxy import ApiProxy
from tests.support.sandbox import eventually


class Recorder:
    def __init__(self):
        self.lists, self.names, self.errors, self.is_watching = 0, set(), [], False

    def listed(self, items):
        self.lists += 1

    def watching(self):
        self.is_watching = True

    def changed(self, name, item):
        self.names.add(name)

    def failed(self, error):
        self.errors.append(error)


@pytest.fixture
def proxy(sandbox, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    return ApiProxy(sandbox)


def watch_nodes(sandbox):
    seen = Recorder()
    watch = Watch(KubeClient(KubeSource(str(sandbox.kubeconfig))), NODES, seen)
    threading.Thread(target=watch.run, daemon=True).start()
    sandbox.callback(watch.stop)
    return watch, seen


def test_a_dropped_watch_misses_none_of_the_nodes_that_share_a_version(sandbox, proxy):
    _, seen = watch_nodes(sandbox)
    eventually(lambda: seen.is_watching)
    proxy.watch_fate("drop")

    names = {vm.hostname for vm in sandbox.silent(sandbox.cloud.scale_set("pool", 5))}

    eventually(lambda: seen.names == names, "an event for every Node")
    assert (len(proxy.watches), seen.lists, seen.errors) == (2, 1, [])


def test_a_list_is_told_even_if_a_restart_is_asked_for_while_it_is_read(sandbox, proxy):
    watch, seen = watch_nodes(sandbox)
    eventually(lambda: seen.is_watching)

    proxy.intercept = lambda method, path: None if "watch=true" in path else watch.restart()
    watch.restart()

    eventually(lambda: seen.lists > 2)
