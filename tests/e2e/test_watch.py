import threading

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


def test_a_dropped_watch_misses_none_of_the_nodes_that_share_a_version(sandbox, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    proxy, seen = ApiProxy(sandbox), Recorder()
    watch = Watch(KubeClient(KubeSource(str(sandbox.kubeconfig))), NODES, seen)
    threading.Thread(target=watch.run, daemon=True).start()
    sandbox.callback(watch.stop)
    eventually(lambda: seen.is_watching)
    proxy.watch_fate("drop")

    names = {vm.hostname for vm in sandbox.silent(sandbox.cloud.scale_set("pool", 5))}

    eventually(lambda: seen.names == names, "an event for every Node")
    assert (len(proxy.watches), seen.lists, seen.errors) == (2, 1, [])
