"""Renders the manifests with kustomize, and installs them in the sandbox."""

import shutil
import subprocess

import yaml

from nodelife.sandbox.api import ApiError
from nodelife.sandbox.binaries import find_program
from tests.support.project import ROOT
from tests.support.sandbox import PATIENCE, eventually

MANIFESTS = ROOT / "manifests"
FIXTURES = ROOT / "tests/shipping"
NEIGHBOUR = "cloud-controller-manager.yaml"


def kustomize(folder):
    command = [find_program("kustomize"), "build", folder]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)


def build(folder):
    rendered = kustomize(folder)
    assert rendered.returncode == 0, rendered.stderr
    return list(yaml.safe_load_all(rendered.stdout))


def own_kustomization(folder, resources, components):
    """An operator's folder, with a cloud-controller-manager at hand. Other names are folders of manifests/."""
    shutil.copytree(MANIFESTS, folder / "manifests", dirs_exist_ok=True)
    shutil.copy(FIXTURES / NEIGHBOUR, folder)
    lists = {"resources": resources, "components": components}
    own = {key: [name if name == NEIGHBOUR else f"manifests/{name}" for name in names] for key, names in lists.items()}
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(own))
    return folder


def render(form, folder, *, live=False, workload_identity=False, history=False):
    """Makes the edits that docs/kustomize.md describes, in a copy."""
    copy = shutil.copytree(MANIFESTS, folder / "manifests", dirs_exist_ok=True)
    if form == "static-pod":
        pod = (copy / "sidecar/static-pod.yaml").read_text()
        return [
            *build(copy / "sidecar/identity"),
            yaml.safe_load(pod.replace("--dry-run", "--dry-run=false") if live else pod),
        ]
    if form == "sidecar":
        return build(own_kustomization(folder, [NEIGHBOUR], ["sidecar", *["history"] * history, *["live"] * live]))
    kustomization = copy / form / "kustomization.yaml"
    text = kustomization.read_text()
    for line in (
        ["  - ../live"] * live + ["  - ../workload-identity"] * workload_identity + ["  - ../history"] * history
    ):
        assert f"# {line}" in text
        text = text.replace(f"# {line}", line).replace("# components:", "components:")
    kustomization.write_text(text)
    return build(copy / form)


def of_kind(objects, *kinds):
    return [item for item in objects if item["kind"] in kinds]


def pod_of(objects):
    (workload,) = of_kind(objects, "Deployment", "DaemonSet", "Job", "CronJob", "Pod")
    return workload["spec"].get("jobTemplate", workload)["spec"].get("template", workload)


def container_of(objects, name="nodelife"):
    return next(container for container in pod_of(objects)["spec"]["containers"] if container["name"] == name)


def path_of(item):
    version, namespace = item["apiVersion"], item["metadata"].get("namespace")
    plural = item["kind"].lower().replace("policy", "policie").replace("policiebinding", "policybinding") + "s"
    root = f"/apis/{version}" if "/" in version else f"/api/{version}"
    collection = f"{root}/namespaces/{namespace}/{plural}" if namespace else f"{root}/{plural}"
    return f"{collection}/{item['metadata']['name']}"


def remove_afterwards(sandbox, objects):
    """Whichever of them exist when the test ends."""

    def remove(path):
        refusal(sandbox.api.send, "DELETE", f"{path}?propagationPolicy=Background&gracePeriodSeconds=0")
        eventually(lambda: not sandbox.api.get(path), f"the removal of {path}")

    for item in objects:
        sandbox.callback(remove, path_of(item))


def install(sandbox, objects):
    """Creates them with strict validation, for as long as the test runs."""
    for item in objects:
        sandbox.api.post(f"{path_of(item).rpartition('/')[0]}?fieldValidation=Strict", item)
        remove_afterwards(sandbox, [item])


def install_operator_kinds(sandbox):
    install(sandbox, yaml.safe_load_all((FIXTURES / "operator-crds.yaml").read_text()))
    kinds = [f"/apis/monitoring.coreos.com/v1/{kind}" for kind in ("podmonitors", "prometheusrules")]
    eventually(lambda: all(map(sandbox.api.get, kinds)))


def make_namespace(sandbox, name):
    """It stays, since only a controller could finish deleting it."""
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    if not sandbox.api.get(f"/api/v1/namespaces/{name}"):
        sandbox.api.post("/api/v1/namespaces", {"metadata": {"name": name, "labels": labels}})
    return name


def pod_refusal(sandbox, objects, namespace):
    """What the API server has against the workload's pod."""
    template = pod_of(objects)
    pod = {"metadata": {"name": "trial", "labels": template["metadata"]["labels"]}, "spec": template["spec"]}
    return refusal(sandbox.api.post, f"/api/v1/namespaces/{namespace}/pods?dryRun=All", pod)


def token_of(sandbox, account, namespace="kube-system", **spec):
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
    return sandbox.api.post(path, {"spec": spec})["status"]["token"]


def rights_in(objects):
    """What the roles among them grant, as (verb, group, resource, namespace, name)."""
    return {
        (verb, group, resource, item["metadata"].get("namespace", ""), name)
        for item in objects
        for rule in item.get("rules") or ()
        for verb in rule["verbs"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for name in rule.get("resourceNames", [""])
    }


def refusal(call, *arguments):
    """The API server's complaint, or an empty string."""
    try:
        call(*arguments)
    except ApiError as error:
        return str(error)
    return ""


def await_policy(api, node, words="may not change labels"):
    """A policy takes a second to come into force. The words tell it from any other."""
    label = {"metadata": {"labels": {"new": "label"}}}
    eventually(lambda: words in refusal(api.patch, f"/api/v1/nodes/{node}?dryRun=All", label), "the policy")


def start_as_shipped(sandbox, objects, account="nodelife", namespace="kube-system"):
    """Only the addresses differ: the sandbox's kubeconfig and azure.json, and a free port."""
    container = container_of(objects)
    assert container["args"][0] != "agent", "As shipped, it would call Azure's metadata address."
    sandbox.kubeconfig = sandbox.plane.kubeconfig("nodelife", token_of(sandbox, account, namespace))
    environment = {variable["name"]: variable.get("value", "some-node") for variable in container["env"]}
    addresses = [*sandbox.connection_flags(), *["--listen=127.0.0.1:0"] * (container["args"][0] == "run")]
    command = sandbox.command(*container["args"], *addresses)
    return sandbox.processes.start(command, sandbox.folder / "log", sandbox.environment | environment)
