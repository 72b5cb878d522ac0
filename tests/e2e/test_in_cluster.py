from nodelife.kube.client import KubeClient
from nodelife.kube.cluster import NODES
from nodelife.kube.config import KubeSource


def test_a_pod_needs_no_kubeconfig_and_lists_in_pages(sandbox, monkeypatch):
    vms = sandbox.silent(sandbox.cloud.scale_set("pool", NODES.page_size + 1))
    (sandbox.folder / "token").write_text(sandbox.plane.tokens["controller"])
    (sandbox.folder / "ca.crt").write_bytes(sandbox.tls.certificate.read_bytes())
    monkeypatch.setattr("nodelife.kube.config.source.SERVICE_ACCOUNT", sandbox.folder)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", sandbox.plane.url.rpartition(":")[2])

    assert list(NODES.read(KubeClient(KubeSource()))[0]) == [vm.hostname for vm in vms]
