"""Runs the real helm, kubectl and nodelife, always against the sandbox or against no cluster at all."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from nodelife.sandbox.binaries import find_program
from tests.support.project import ROOT
from tests.support.sandbox import PATIENCE

CHART = ROOT / "charts/nodelife"


def _run(command, environment, folder=ROOT):
    options = {"capture_output": True, "text": True, "timeout": 3 * PATIENCE}
    return subprocess.run(command, env=environment, cwd=folder, check=False, **options)


def _template(values, release, namespace):
    with tempfile.TemporaryDirectory() as home:
        (file := Path(home, "values.yaml")).write_text(yaml.safe_dump(values))
        words = ["template", release, CHART, f"--namespace={namespace}", "--kube-version=1.30.0", f"--values={file}"]
        return _run([find_program("helm"), *words], {"HOME": home, "KUBECONFIG": os.devnull})


def template(release="nodelife", namespace="kube-system", *, hooks=False, **values):
    """The release's objects, or else its hooks."""
    run = _template(values, release, namespace)
    assert run.returncode == 0, run.stderr
    objects = filter(None, yaml.safe_load_all(run.stdout))
    return [item for item in objects if ("helm.sh/hook" in item["metadata"].get("annotations", {})) == hooks]


def complaint_about(**values):
    run = _template(values, "nodelife", "kube-system")
    assert run.returncode == 1
    return run.stderr


def shell(sandbox, script, folder=ROOT):
    """Runs the commands as the cluster's administrator, and returns their output."""
    folders = [str(Path(find_program(name)).parent) for name in ("helm", "kubectl")]
    folders.append(str(Path(sys.executable).parent))  # For nodelife itself.
    tools = {"KUBECONFIG": str(sandbox.plane.kubeconfig("admin")), "PATH": os.pathsep.join([*folders, os.defpath])}
    run = _run(["/bin/sh", "-ec", script], sandbox.environment | tools, folder)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout


def documented(page, heading):
    """The blocks of shell commands under a heading in docs/."""
    section = (ROOT / "docs" / page).read_text().split(f"# {heading}\n")[1].split("\n##")[0]
    return [block.partition("```")[0] for block in section.split("```sh\n")[1:]]
