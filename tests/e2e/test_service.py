"""`run` as a service: replicas, signals, probes, metrics and rotation."""

import fcntl
import json
import os
import signal
import subprocess
import sys
import time

from nodelife.sandbox import faults
from tests.support.sandbox import LEASES, PATIENCE, eventually


def holder(sandbox):
    return (sandbox.api.get(f"{LEASES}/nodelife") or {"spec": {}})["spec"].get("holderIdentity", "")


def with_sabotage(sandbox, code):
    """Starts the controller in a Python that has run `code` first."""
    program = f"{code}\nfrom nodelife.cli.main import main\nmain()"
    sandbox.command = lambda *words: [sys.executable, "-c", program, words[0], *sandbox.connection_flags(), *words[1:]]


def test_only_the_leader_acts_and_it_hands_over_on_sigterm(sandbox):
    first = sandbox.run(until="leading")
    second = sandbox.run()
    sandbox.await_deletion(sandbox.pool_with_ghost())
    assert (first.metric("leader"), second.metric("leader"), second.metric("azure_requests_total")) == (1, 0, 0)
    assert sandbox.api.get(f"{LEASES}/nodelife")["spec"]["leaseDurationSeconds"] == 15

    first.process.terminate()
    assert first.process.wait(30) == 0
    assert [entry["requestObject"]["spec"]["holderIdentity"] for entry in sandbox.writes("leases")].count("") == 1

    sandbox.die(sandbox.witnesses[:1])
    second.await_log(event="deleted")
    assert [entry["verb"] for entry in sandbox.writes("nodes")] == ["patch", "delete"] * 2


def test_a_leader_that_is_frozen_past_its_lease_writes_nothing_when_it_resumes(sandbox):
    ghost = sandbox.pool_with_ghost()
    frozen = sandbox.run("--confirm-after=8s", until="leading")
    eventually(lambda: sandbox.arm.requests)
    frozen.process.send_signal(signal.SIGSTOP)
    successor = sandbox.run("--max-deletions-per-hour=0", until="leading")
    successor.await_log(node=ghost.hostname, reason="DeletionLimit")

    frozen.process.send_signal(signal.SIGCONT)
    frozen.await_log(event="standing by")
    time.sleep(3)
    assert sandbox.writes("nodes") == []

    successor.process.terminate()
    frozen.await_log(event="deleted", node=ghost.hostname)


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
    assert holder(sandbox) == ""


def test_the_pause_holds_however_it_is_spelled_on_either_namespace_and_no_election_means_no_lease(sandbox):
    def pause(namespace, value, place="annotations"):
        sandbox.api.patch(f"/api/v1/namespaces/{namespace}", {"metadata": {place: {"nodelife.io/paused": value}}})

    controller = sandbox.run("--no-leader-elect", "--pause-namespace=default")
    sandbox.callback(pause, "default", None, "labels")
    for on, off in (("true", None), ("yes", "no"), ("1", "0"), ("", " False")):
        for value, paused in ((on, 1), (off, 0)):
            pause("kube-system", value)
            eventually(lambda paused=paused: controller.metric("paused") == paused, f"obeying {value!r}")
    pause("default", "On", "labels")
    ghost = sandbox.pool_with_ghost()
    eventually(lambda: sandbox.event_reasons(ghost) == ["Paused"])
    assert controller.metric("nodes", state="hold", reason="Paused") == 1
    status = sandbox.report("status", "--pause-namespace=default")
    assert (status["controller"]["pausedBy"], status["nodes"][0]["reason"]) == (["default"], "Paused")

    pause("default", None, "labels")
    sandbox.await_deletion(ghost)
    assert sandbox.writes("leases") == []


def test_probes_stay_green_while_azure_is_down_and_the_metrics_tell_the_story(sandbox):
    ghost = sandbox.pool_with_ghost()
    sandbox.arm.fault = faults.throttled(2)
    controller = sandbox.run(until="hold")
    assert [controller.get(path).status for path in ("/healthz", "/readyz", "/other")] == [200, 200, 404]
    assert controller.metric("oldest_undecided_seconds") > 0

    sandbox.arm.fault = None
    controller.await_log(event="deleted")
    eventually(lambda: controller.metric("nodes") == 2)

    assert controller.metric("azure_throttled_total") == controller.metric("azure_requests_total", code="429") >= 1
    assert controller.metric("azure_request_seconds_count") == len(sandbox.arm.requests)
    assert controller.metric("actions_total", action="delete", reason="MachineGone") == 1
    assert [controller.metric(f"silence_to_{end}_seconds_count") for end in ("eviction", "deletion")] == [1, 1]
    assert (controller.metric("oldest_undecided_seconds"), controller.metric("build_info")) == (0, 1)
    assert all(sample.name.startswith("nodelife_") for sample in controller.samples())
    assert ghost.hostname not in controller.get("/metrics").data.decode()
    lines = len(controller.logged())
    time.sleep(3)
    assert len(controller.logged()) == lines


def test_healthz_fails_and_the_lease_is_given_up_when_the_loop_stops_turning(sandbox):
    with_sabotage(
        sandbox,
        "import time, nodelife.runtime.service as service, nodelife.controller.act.judge as judge\n"
        "service.STALLED_AFTER = 3\njudge.Judge.decide = lambda *_: time.sleep(600)",
    )
    controller = sandbox.run()
    eventually(lambda: controller.get("/healthz").status == 200)
    sandbox.pool_with_ghost()

    eventually(lambda: controller.get("/healthz").status == 503)
    controller.await_log(event="giving up the Lease")
    eventually(lambda: holder(sandbox) == "")


def test_a_thread_that_dies_takes_the_process_down_and_frees_the_lease(sandbox):
    with_sabotage(sandbox, "import nodelife.kube.shapes as shapes\nshapes.Node = None")
    controller = sandbox.run(until="leading")
    sandbox.live(sandbox.cloud.scale_set("pool", 1))

    assert controller.process.wait(60) == 1
    assert "The thread watch of Nodes died" in controller.log_path.read_text()
    assert holder(sandbox) == ""


def test_jumps_of_the_wall_clock_change_no_decision(sandbox):
    with_sabotage(
        sandbox,
        "import time\nreal = time.time\ntime.time = lambda: real() + 7200 * (1 if int(time.monotonic()) % 2 else -1)",
    )
    (young,) = sandbox.cloud.plain_vms("young", 1)
    sandbox.cloud.delete(young)
    sandbox.silent([young], age=5)
    ghost = sandbox.pool_with_ghost()

    controller = sandbox.run(until="deleted")

    assert {entry["objectRef"]["name"] for entry in sandbox.writes("nodes")} == {ghost.hostname}
    assert len(controller.logged(event="leading")) == 1


def test_a_rotated_secret_is_picked_up_and_a_broken_one_is_not(sandbox):
    login, config = sandbox.azure.login, json.loads(sandbox.cloud_config.read_text())
    controller = sandbox.run()
    sandbox.cloud_config.write_text("{broken")
    eventually(lambda: "old one stays in use" in controller.log_path.read_text())
    sandbox.await_deletion(sandbox.pool_with_ghost())

    old_secret, login.client_secret = login.client_secret, "the-second-secret"
    login.expire_tokens()
    sandbox.cloud_config.write_text(json.dumps(config | {"aadClientSecret": login.client_secret}))
    controller.await_log(event="using the new Azure configuration")
    sandbox.die(sandbox.witnesses[:1])
    sandbox.await_deletion(sandbox.witnesses[0])

    log = controller.log_path.read_text()
    assert not [secret for secret in (old_secret, login.client_secret, *login.tokens) if secret in log]


def test_a_rotated_kubeconfig_is_picked_up_and_readiness_follows_the_watches(sandbox):
    ghost = sandbox.pool_with_ghost()
    sandbox.kubeconfig = sandbox.plane.kubeconfig("rotating", "revoked")
    controller = sandbox.run(until="trouble with Nodes")
    assert [controller.get(path).status for path in ("/healthz", "/readyz")] == [200, 503]

    sandbox.plane.kubeconfig("rotating", sandbox.plane.tokens["controller"])

    sandbox.await_deletion(ghost)
    assert controller.get("/readyz").status == 200
