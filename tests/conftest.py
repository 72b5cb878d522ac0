import gc
import os

import pytest

from nodelife.sandbox.azure_server import AzureServer
from nodelife.sandbox.certificates import TlsFiles
from nodelife.sandbox.world import clean_environment, control_plane
from tests.support.sandbox import Sandbox

_FOREIGN_VARIABLES = ("AZURE_", "ARM_", "MSAL_", "MSI_", "IDENTITY_", "IMDS_", "NODELIFE_", "KUBERNETES_", "KUBECONFIG")


def pytest_collection_finish():
    """Searching the imported modules for garbage again and again would slow the simulation."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def shared_plane():
    with control_plane() as plane:
        yield plane


@pytest.fixture
def sandbox(shared_plane):
    """An empty real cluster and an empty simulated Azure."""
    with Sandbox(shared_plane) as sandbox:
        yield sandbox


@pytest.fixture(scope="session")
def tls(tmp_path_factory):
    return TlsFiles.create(tmp_path_factory.mktemp("tls"))


@pytest.fixture
def azure(tls, tmp_path, monkeypatch):
    """A simulated Azure, and an environment in which this process can reach no other."""
    server = AzureServer(tls, latency=0)
    for name in [name for name in os.environ if name.startswith(_FOREIGN_VARIABLES) or name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in clean_environment(server, tls, tmp_path).items():
        monkeypatch.setenv(name, value)
    yield server
    server.stop()
