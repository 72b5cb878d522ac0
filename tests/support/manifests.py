"""Renders the manifests with kustomize, and installs them in the sandbox."""

import shutil
import subprocess

import yaml

from nodelife.sandbox.api import ApiError
from nodelife.sandbox.binaries import find_program
from tests.support.project import ROOT
from tests.support.sandbox import eventually

MANIFESTS = ROOT / "manifests"
FIXTURES = ROOT / "tests/shipping"


def build(folder):
    rendered = subprocess.run([find_program("kustomize"), "build", folder], capture_output=True, text=True, check=False)
    assert rendered.returncode == 0, rendered.stderr
    return list(yaml.safe_load_all(rendered.stdout))


def render(form, folder, *, live=False, workload_identity=False):
    """Makes the edits that docs/install.md describes, in a copy."""
    copy = shutil.copytree(MANIFESTS, folder / "manifests", dirs_exist_ok=True)
    if form == "static-pod":
        pod = (copy / "sidecar/static-pod.yaml").read_text()
        return [
            *build(copy / "sidecar/identity"),
            yaml.safe_load(pod.replace("--dry-run", "--dry-run=false") if live else pod),
        ]
    if form == "sidecar":
        shutil.copy(FIXTURES / "cloud-controller-manager.yaml", folder)
        components = ["manifests/sidecar", *["manifests/live"] * live]
        own = {"resources": ["cloud-controller-manager.yaml"], "components": components}
        (folder / "kustomization.yaml").write_text(yaml.safe_dump(own))
        return build(folder)
    kustomization = copy / form / "kustomization.yaml"
    text = kustomization.read_text()
    for line in ["  - ../live"] * live + ["  - ../workload-identity"] * workload_identity:
        assert f"# {line}" in text
        text = text.replace(f"# {line}", line).replace("# components:", "components:")
    kustomization.write_text(text)
    return build(copy / form)


def pod_of(objects):
    (workload,) = [item for item in objects if item["kind"] in ("Deployment", "Job", "CronJob", "Pod")]
    return workload["spec"].get("jobTemplate", workload)["spec"].get("template", workload)


def container_of(objects, name="nodelife"):
    return next(container for container in pod_of(objects)["spec"]["containers"] if container["name"] == name)


def install(sandbox, objects):
    """Creates them with strict validation, for as long as the test runs."""
    for item in objects:
        version, namespace = item["apiVersion"], item["metadata"].get("namespace")
        plural = item["kind"].lower().replace("policy", "policie").replace("policiebinding", "policybinding") + "s"
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        collection = f"{root}/namespaces/{namespace}/{plural}" if namespace else f"{root}/{plural}"
        sandbox.api.post(f"{collection}?fieldValidation=Strict", item)
        removal = f"{collection}/{item['metadata']['name']}?propagationPolicy=Background&gracePeriodSeconds=0"
        sandbox.callback(sandbox.api.send, "DELETE", removal)


def token_of(sandbox, account):
    return sandbox.api.post(f"/api/v1/namespaces/kube-system/serviceaccounts/{account}/token", {"spec": {}})["status"][
        "token"
    ]


def refusal(call, *arguments):
    """The API server's complaint, or an empty string."""
    try:
        call(*arguments)
    except ApiError as error:
        return str(error)
    return ""


def await_policy(api, ready_node):
    eventually(
        lambda: "may not delete a Ready" in refusal(api.send, "DELETE", f"/api/v1/nodes/{ready_node}?dryRun=All")
    )
