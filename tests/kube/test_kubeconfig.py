"""Which cluster a kubeconfig leads to, and as whom."""

import json
import os
import subprocess

import pytest
import yaml

from nodelife.core.errors import NodelifeError
from nodelife.kube.client import KubeClient
from nodelife.kube.config import KubeSource
from nodelife.kube.errors import KubeError
from nodelife.sandbox.binaries import find_program
from tests.support.kubeconfigs import who_am_i, with_changes


def document(label, *, name=None, current=None):
    name = name or label
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name if current is None else current,
        "clusters": [{"name": name, "cluster": {"server": f"https://{label}.invalid"}}],
        "users": [{"name": name, "user": {"token": f"token-of-{label}"}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    }


FILES = {
    "a": json.dumps(document("a")),
    "b": json.dumps(document("b")),
    "also-a": json.dumps(document("other", name="a")),
    "unset": json.dumps(document("unset", current="")),
    "points-to-b": "current-context: b\n",
    "mixed": "current-context: m\ncontexts: [{name: m, context: {cluster: a, user: b}}]\n",
    "windows": "\ufeff" + json.dumps(document("windows"), indent=2).replace("\n", "\r\n"),
    "empty": "",
    "comment": "# Nothing yet.\n",
}


@pytest.mark.parametrize(
    "listed",
    [
        *("a:b", "b:a", "also-a:a", "a:also-a", "empty:b:a", "a:empty", "comment:a", "missing:b:a", ":a::b:a"),
        *("unset:b:a", "points-to-b:a:b", "mixed:b:a", "windows:a", "~/b:a"),
    ],
)
def test_several_files_give_the_cluster_and_user_that_kubectl_takes(tmp_path, monkeypatch, listed):
    kubectl = find_program("kubectl")
    for name, text in FILES.items():
        (tmp_path / name).write_bytes(text.encode())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBECONFIG", listed)
    view = [kubectl, "config", "view", "--minify", "--raw", "--output=json"]  # It only reads the files.
    theirs = json.loads(subprocess.run(view, capture_output=True, check=True).stdout)

    ours = KubeSource().read()

    assert ours.cluster.server == theirs["clusters"][0]["cluster"]["server"]
    assert ours.user.token == theirs["users"][0]["user"]["token"]


PLAIN = """\
current-context: c
contexts: [{name: c, context: {cluster: k, user: u}}]
clusters:
- name: k
  cluster:
    server: https://ADDRESS
    certificate-authority: ca
users:
- name: u
  user:
    token: GUEST
"""
PLUGIN = "exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: ./plugin"
NULLS = "token: null\n    tokenFile: ~\n    auth-provider:\n    as-groups:\n    as-user-extra:\n    "
SAVED = {
    "JSON with tabs": json.dumps(yaml.safe_load(PLAIN), indent="\t"),
    "tabs after colons and at line ends": PLAIN.replace(": ", ":\t").replace("\n", "\t\r\n"),
    "a second document": f"---\n{PLAIN}---\nusers: []\n",
    "names that look like a date and a time": PLAIN.replace(": k", ": 2024-13-01").replace(": u", ": 12:30"),
    "null sections": PLAIN.replace("users:", "preferences:\nextensions: null\nusers:\n- null\n- name: x\n  user:"),
    "null fields": PLAIN.replace("token: GUEST", NULLS + PLUGIN + ", env: ~, installHint: ~, provideClusterInfo: ~}"),
    "null items": PLAIN.replace("token: GUEST", PLUGIN + ", args: [null], env: [{name: A, value: null}]}"),
    "a stale token beside its file": PLAIN.replace("GUEST", "stale\n    tokenFile: token"),
    "a token beside a missing file": PLAIN + "    tokenFile: absent\n",
    "a token beside a plugin": PLAIN + "    " + PLUGIN.replace("plugin", "absent") + "}\n",
    "a key without a certificate": PLAIN + "    client-key: absent\n",
    "a key twice": PLAIN.replace("GUEST", "stale\n    token: GUEST"),
    "anchors and merges": "a: &a {}\nb: &a {token: GUEST}\n" + PLAIN.replace("token: GUEST", "<<: *a"),
    "y for true": PLAIN.replace("certificate-authority: ca", "insecure-skip-tls-verify: y"),
    "an address in capitals, with a slash": PLAIN.replace("https://ADDRESS", "HTTPS://ADDRESS/"),
}


@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_what_kubectl_accepts_signs_in_as_the_same_user(sandbox, tmp_path, subtests):
    token, path = sandbox.plane.tokens["guest"], tmp_path / "kubeconfig"
    credential = {"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential"}
    credential["status"] = {"token": token, "clientKeyData": None}
    (tmp_path / "plugin").write_text(f"#!/bin/sh\necho '{json.dumps(credential)}'\n")
    (tmp_path / "plugin").chmod(0o700)
    (tmp_path / "token").write_text(f"{token}\n")
    (tmp_path / "ca").write_bytes(sandbox.tls.certificate.read_bytes())
    whoami = [find_program("kubectl"), f"--kubeconfig={path}", "auth", "whoami", "--output=json"]

    for name, text in SAVED.items():
        with subtests.test(name):
            path.write_text(text.replace("GUEST", token).replace("ADDRESS", sandbox.plane.url.removeprefix("https://")))
            theirs = json.loads(subprocess.check_output(whoami, stdin=subprocess.DEVNULL))["status"]["userInfo"]

            assert who_am_i(KubeClient(KubeSource(str(path)))) == theirs
            assert theirs["username"] == "guest"


def test_a_rotated_token_file_is_used_at_once_and_an_empty_one_is_not(sandbox):
    file = sandbox.folder / "token"
    file.write_text(sandbox.plane.tokens["admin"])
    client = KubeClient(KubeSource(with_changes(sandbox, user={"tokenFile": "token"})))

    for content in (sandbox.plane.tokens["guest"], ""):
        file.write_text(content)
        assert who_am_i(client)["username"] == "guest"


def test_a_server_that_the_authority_did_not_sign_for_is_refused(sandbox):
    for cluster in ({"certificate-authority": None, "certificate-authority-data": None}, {"tls-server-name": "other"}):
        with pytest.raises(KubeError, match=r"certificate verify failed|doesn't match"):
            who_am_i(KubeClient(KubeSource(with_changes(sandbox, cluster=cluster))))


def test_a_relative_path_starts_at_the_file_that_names_it(sandbox, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(f"{sandbox.plane.tokens['guest']}\n")
    (tmp_path / "users").write_text("users: [{name: sandbox, user: {tokenFile: token, token: ''}}]")
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path / 'users'}{os.pathsep}{sandbox.kubeconfig}")

    assert who_am_i(KubeClient(KubeSource()))["username"] == "guest"


def test_as_makes_every_request_in_the_name_of_that_user(sandbox):
    user = {"token": sandbox.plane.tokens["admin"], "as": "zoë", "as-uid": "7", "as-groups": ["one", "two"]}
    path = with_changes(sandbox, user=user | {"as-user-extra": {"example.invalid/why": ["audit"]}})

    assert who_am_i(KubeClient(KubeSource(path))) == {
        "username": "zoë",
        "uid": "7",
        "groups": ["one", "two", "system:authenticated"],
        "extra": {"example.invalid/why": ["audit"]},
    }


@pytest.mark.parametrize(
    ("is_named", "exempt", "is_used"),
    [(True, "127.0.0.1", True), (False, "192.0.2.0/24", True), (False, "127.0.0.0/8", False)],
)
def test_no_proxy_and_its_ranges_bind_only_the_environments_proxy(
    sandbox, proxy, monkeypatch, is_named, exempt, is_used
):
    address, proxy.intercept = f"http://127.0.0.1:{proxy.server_port}", lambda method, path: 404
    monkeypatch.setenv("http_proxy", "" if is_named else address)
    monkeypatch.setenv("no_proxy", exempt)
    cluster = {"server": f"{address}/prefix", "proxy-url": address if is_named else None}

    assert KubeClient(KubeSource(with_changes(sandbox, cluster=cluster))).find("/api", dict) is None
    assert proxy.requests == [("GET", f"{address}/prefix/api" if is_used else "/prefix/api")]


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"cluster": {"proxy-url": "socks5://me:hunter2@proxy.invalid:1080"}}, "is a SOCKS proxy"),
        ({"cluster": {"proxy-url": "ftp://me:hunter2@proxy.invalid"}}, "or that of its proxy"),
        ({"cluster": {"server": ""}}, "no server address"),
        ({"user": {"token": "hunter2", "as-groups": ["one"]}}, "need `as`"),
        ({"user": {"token": "hunter2", "as": "a", "as-groups": "one"}}, "Expected `array`, got `str` - at .*as-groups"),
        ({"user": {"token": "hunter2", "as": "a\nb"}}, "control characters"),
        ({"user": {"auth-provider": {"name": "azure", "config": {}}}}, "kubelogin convert-kubeconfig"),
        ({"user": {"exec": {"command": "kubelogin"}}}, "missing required field `apiVersion`"),
        ({"user": {"client-certificate": "absent"}}, "absent: No such file"),
        ({"user": {"client-certificate-data": "hunter2A"}}, "the client certificate and its unencrypted key"),
        ({"user": {"tokenFile": "absent"}}, "absent is missing"),
    ],
)
def test_what_cannot_work_is_refused_by_name(sandbox, changes, complaint):
    with pytest.raises(NodelifeError, match=complaint) as refusal:
        KubeClient(KubeSource(with_changes(sandbox, **changes)))

    assert "hunter2" not in str(refusal.value)
