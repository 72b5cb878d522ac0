import pytest

from tests.support.api_proxy import ApiProxy


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.setenv(name, "127.0.0.1")


@pytest.fixture
def proxy(sandbox):
    return ApiProxy(sandbox)


@pytest.fixture
def client(sandbox, proxy):
    """Reaches the real API server through `proxy`."""
    return sandbox.client()
