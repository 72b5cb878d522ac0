import threading
import time

from nodelife.kube.client import KubeClient
from nodelife.kube.cluster import NODES
from nodelife.kube.config import KubeSource
from nodelife.kube.watch import Watch
from nodelife.sandbox.world import wait_until


class DroppedOnce(KubeClient):
    """Its first watch ends after one event, as when the API server drops a watcher that has fallen behind."""

    dropped = False

    def stream(self, target, timeout, opened):
        received = b""
        for piece in super().stream(target, timeout, opened):
            if self.dropped:
                yield piece
            elif b"\n" in (received := received + piece):
                self.dropped = True
                yield received.partition(b"\n")[0] + b"\n"
                time.sleep(1)  # A watch that ends at once is an error, and is followed by a list.
                return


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
    client, seen = DroppedOnce(KubeSource(str(sandbox.kubeconfig))), Recorder()
    watch = Watch(client, NODES, seen)
    threading.Thread(target=watch.run, daemon=True).start()
    sandbox.callback(watch.stop)
    wait_until(lambda: seen.is_watching, 30, "the watch")

    names = {vm.hostname for vm in sandbox.silent(sandbox.cloud.scale_set("pool", 5))}

    wait_until(lambda: seen.names == names, 20, "an event for every Node")
    assert (client.dropped, seen.lists, seen.errors) == (True, 1, [])
