"""Credential plugins, as real programs."""

import base64
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import psutil
import pytest

from nodelife.core.text import format_timestamp
from nodelife.kube.client import KubeClient
from nodelife.kube.config import KubeSource
from nodelife.kube.config.credentials import CredentialCache
from nodelife.kube.config.plugin import Credential
from nodelife.kube.errors import KubeError
from tests.support.kubeconfigs import who_am_i, with_changes
from tests.support.sandbox import PATIENCE, eventually

API_VERSION = "client.authentication.k8s.io/v1"


def with_plugin(sandbox, script, cluster=None, **settings):
    program = sandbox.folder / "plugin"
    program.write_text(f'#!/bin/sh\ncd "{sandbox.folder}"\n{script}\n')
    program.chmod(0o700)
    user = {"exec": {"apiVersion": API_VERSION, "command": "./plugin", **settings}}
    return KubeSource(with_changes(sandbox, user=user, cluster=cluster))


def answer(sandbox, **status):
    (sandbox.folder / "answer").write_text(json.dumps({"apiVersion": API_VERSION, "status": status}))


@pytest.mark.parametrize("seconds_left", [None, 240])
def test_a_plugin_shows_its_prompt_and_runs_once_for_many_requests(sandbox, capfd, seconds_left):
    expiry = seconds_left and format_timestamp(time.time() + seconds_left)
    answer(sandbox, token=sandbox.plane.tokens["guest"], expirationTimestamp=expiry)
    script = 'echo "Enter the code $1$REST" >&2; echo "$KUBERNETES_EXEC_INFO" > request; cat answer'
    settings = {"args": ["AB"], "env": [{"name": "REST", "value": "CD"}], "provideClusterInfo": True}

    client = KubeClient(with_plugin(sandbox, script, **settings))

    assert {who_am_i(client)["username"] for _ in range(20)} == {"guest"}
    assert capfd.readouterr().err == "Enter the code ABCD\n"
    assert json.loads((sandbox.folder / "request").read_text())["spec"]["cluster"] == {
        "server": sandbox.plane.url,
        "certificate-authority-data": base64.b64encode(sandbox.tls.certificate.read_bytes()).decode(),
    }


def test_a_token_that_is_refused_is_replaced(sandbox, monkeypatch):
    monkeypatch.setattr("nodelife.kube.config.credentials._REST", 0.1)
    answer(sandbox, token="revoked")
    client = KubeClient(with_plugin(sandbox, "cat answer"))
    answer(sandbox, token=sandbox.plane.tokens["guest"])

    def is_let_in():
        try:
            return who_am_i(client)["username"] == "guest"
        except KubeError as error:
            assert error.status == 401

    eventually(is_let_in)


def test_a_plugin_may_give_a_certificate(sandbox):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\n{}")

    files, context = sandbox.tls, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(files.certificate, files.key)
    context.load_verify_locations(files.certificate)
    context.verify_mode = ssl.CERT_REQUIRED
    server = sandbox.enter_context(HTTPServer(("127.0.0.1", 0), Handler))
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.handle_request, daemon=True).start()
    answer(sandbox, clientCertificateData=files.certificate.read_text(), clientKeyData=files.key.read_text())

    client = KubeClient(with_plugin(sandbox, "cat answer", {"server": f"https://127.0.0.1:{server.server_port}"}))

    assert client.call("GET", "/api", dict) == {}


def test_a_plugin_that_hangs_is_ended_with_its_children(sandbox, monkeypatch):
    monkeypatch.setattr("nodelife.kube.config.plugin.TIMEOUT", 2)
    monkeypatch.setattr("os.isatty", lambda descriptor: False)

    with pytest.raises(KubeError, match="plugin did not finish within 2s"):
        KubeClient(with_plugin(sandbox, "sleep 600 & echo $! > child; wait"))

    def child_has_ended():
        try:
            return psutil.Process(int((sandbox.folder / "child").read_text())).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(child_has_ended)


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("echo hunter2; exit 3", "failed with exit code 3"),
        ("echo hunter2", "printed no ExecCredential"),
        ("""echo '{"status": {"clientKeyData": "hunter2"}}'""", "neither a token nor a certificate"),
        ("yes hunter2", "failed with exit code"),
    ],
)
def test_a_plugin_that_fails_is_named_and_its_output_is_not_quoted(sandbox, script, complaint):
    with pytest.raises(KubeError, match=complaint) as refusal:
        KubeClient(with_plugin(sandbox, script))

    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("settings", [{"env": [{"name": "A=B", "value": "hunter2"}]}, {"args": ["hunter2\0"]}])
def test_a_plugin_that_no_system_can_start_is_named(sandbox, settings):
    with pytest.raises(KubeError, match=r"cannot be run: (illegal environment variable name|embedded null byte)\.$"):
        KubeClient(with_plugin(sandbox, "true", **settings))


def test_requests_wait_for_a_renewal_only_once_the_token_has_run_out_and_a_failure_rests():
    def fetch():
        runs.append(now)
        if len(runs) == 2:
            may_fail.wait(PATIENCE)
            raise KubeError("no network")
        return Credential(f"token {len(runs)}", b"", time.time() + 600)

    now, runs, may_fail = 0, [], threading.Event()
    cache = CredentialCache(fetch, lambda: now)
    now = 550
    assert cache.get(PATIENCE).token == "token 1"
    eventually(lambda: len(runs) == 2)
    now = 600
    with pytest.raises(KubeError, match="not answered yet"):
        cache.get(0.01)
    may_fail.set()
    for _ in range(3):
        with pytest.raises(KubeError, match="no network"):
            cache.get(PATIENCE)

    now = 610
    assert (cache.get(PATIENCE).token, runs) == ("token 3", [0, 550, 610])
