"""A ghost still goes when the way to the API server is bad, or when nobody reads the log."""

import fcntl
import os
import subprocess

from tests.support.api_proxy import ApiProxy, LoadBalancer
from tests.support.sandbox import LEASES, PATIENCE, eventually


def test_a_load_balancer_that_cuts_idle_watches_sooner_than_a_silence_lasts_is_no_trouble(sandbox):
    doomed, *_ = sandbox.live(sandbox.cloud.scale_set("pool", 3))
    balancer = LoadBalancer(sandbox, idle_timeout=4)
    controller = sandbox.run("--silence=7s")

    sandbox.die([doomed])

    sandbox.await_deletion(doomed)
    assert balancer.cuts and "trouble" not in controller.log_path.read_text()


def test_a_write_whose_answer_drips_holds_up_no_other(sandbox):
    proxy, first, fates = ApiProxy(sandbox), sandbox.pool_with_ghost(), iter(["drip headers"])
    proxy.spoil = lambda method, path: next(fates, None) if method == "PATCH" and "/nodes/" in path else None
    sandbox.run()
    eventually(lambda: sandbox.writes("nodes"))

    sandbox.die(sandbox.witnesses[:1])

    sandbox.await_deletion(first, sandbox.witnesses[0])


def test_a_leader_whose_stderr_is_full_deletes_a_ghost_and_hands_over_on_sigterm(sandbox):
    ghost, (unread, stderr) = sandbox.pool_with_ghost(), os.pipe()
    for descriptor in (unread, stderr):
        sandbox.callback(os.close, descriptor)
    os.write(stderr, bytes(fcntl.fcntl(stderr, fcntl.F_GETPIPE_SZ)))
    process = sandbox.enter_context(subprocess.Popen(sandbox.command("run"), env=sandbox.environment, stderr=stderr))
    sandbox.callback(process.kill)

    sandbox.await_deletion(ghost)
    process.terminate()

    assert process.wait(PATIENCE) == 0
    assert sandbox.api.get(f"{LEASES}/nodelife")["spec"]["holderIdentity"] == ""
