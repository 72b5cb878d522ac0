"""Each fault causes no wrong write, and the work goes on once it has passed."""

import signal
import time

import pytest

from nodelife.sandbox import faults
from tests.support.api_proxy import ApiProxy
from tests.support.sandbox import eventually


def tempt(sandbox):
    """Returns a doomed machine, beside a heartbeating Node that would be evicted if it were ever taken for silent."""
    doomed, *_ = sandbox.live(sandbox.cloud.scale_set("pool", 3))
    sandbox.cloud.delete(*sandbox.live(sandbox.cloud.plain_vms("denied", 1)))
    return doomed


def assert_recovers(sandbox, doomed):
    sandbox.die([doomed])
    sandbox.await_deletion(doomed)
    assert {entry["objectRef"]["name"] for entry in sandbox.writes("nodes")} == {doomed.hostname}


def test_the_api_server_restarts(sandbox):
    doomed, controller = tempt(sandbox), sandbox.run()
    sandbox.kubelets.cut_off = True
    sandbox.plane.stop_api_server()
    try:
        eventually(lambda: controller.get("/readyz").status == 503)
        time.sleep(5)
    finally:
        sandbox.plane.start_api_server()
    eventually(lambda: controller.get("/readyz").status == 200)
    sandbox.kubelets.cut_off = False

    assert_recovers(sandbox, doomed)


def test_the_api_server_hangs(sandbox):
    doomed, controller = tempt(sandbox), sandbox.run()
    sandbox.kubelets.cut_off = True
    sandbox.plane.api_server.send_signal(signal.SIGSTOP)
    try:
        eventually(lambda: controller.metric("leader") == 0 and controller.get("/readyz").status == 503)
        assert controller.get("/healthz").status == 200
    finally:
        sandbox.plane.api_server.send_signal(signal.SIGCONT)
    sandbox.kubelets.cut_off = False

    assert_recovers(sandbox, doomed)


def test_the_api_server_refuses_everything(sandbox):
    proxy = ApiProxy(sandbox)
    doomed, controller = tempt(sandbox), sandbox.run()
    eventually(lambda: len(proxy.watches) >= 4)
    proxy.intercept = lambda method, path: 429
    proxy.watch_fate("expire")
    eventually(lambda: controller.get("/readyz").status == 503)
    before, began = len(proxy.requests), time.monotonic()
    time.sleep(6)
    assert len(proxy.requests) - before < 4 * (time.monotonic() - began)
    proxy.intercept = lambda method, path: None

    assert_recovers(sandbox, doomed)


def test_a_watch_goes_dead(sandbox):
    proxy = ApiProxy(sandbox)
    doomed = tempt(sandbox)
    sandbox.run()
    eventually(lambda: len(proxy.watches) >= 4)
    proxy.watch_fate("go dead")
    eventually(lambda: proxy.lists_of("leases") > 1)

    assert_recovers(sandbox, doomed)


@pytest.mark.parametrize("name", ["hang", "looping link", "expired token"])
def test_azure_fails(sandbox, name):
    doomed, controller = tempt(sandbox), sandbox.run()
    (silent,) = sandbox.silent(sandbox.cloud.scale_set("quiet", 1))
    controller.await_log(node=silent.hostname, reason="Unresponsive")
    if name == "expired token":
        sandbox.azure.login.expire_tokens()
    else:
        sandbox.arm.fault = faults.hang if name == "hang" else faults.looping_link(sandbox.arm)
    sandbox.kubelets.stall([doomed])
    controller.await_log(node=doomed.hostname, reason="AzureUnknown" if name != "looping link" else "MachineExists")
    assert controller.get("/healthz").status == 200
    sandbox.arm.fault = None

    assert_recovers(sandbox, doomed)
