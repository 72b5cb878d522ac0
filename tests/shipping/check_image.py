"""Builds the image with no Docker engine or registry, and runs it against the sandbox: `make image-check`."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.project import ROOT
from tests.support.sandbox import eventually

_TRUST = Path("/etc/ssl/certs/ca-certificates.crt")


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    """The command, with a storage folder of its own that holds the container `nodelife`."""
    folder = tmp_path_factory.mktemp("image")
    command = ["buildah", "--storage-driver=vfs", f"--root={folder / 'storage'}", f"--runroot={folder / 'run'}"]
    os.environ["BUILDAH_ISOLATION"] = "chroot"

    def run(*words):
        subprocess.run([*command, *words], check=True)

    packages = "--include=python3,python3-venv,ca-certificates"
    bootstrap = ["debootstrap", "--variant=minbase", packages, "bookworm", folder / "base"]
    subprocess.run(bootstrap, check=True, stdout=subprocess.DEVNULL)
    for leftover in ("var/cache/apt", "var/lib/apt/lists", "usr/share/doc", "usr/share/man", "usr/share/locale", "dev"):
        shutil.rmtree(folder / "base" / leftover)
    run("from", "--name=base", "scratch")
    run("add", "--quiet", "base", folder / "base", "/")
    run("config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin", "base")
    run("commit", "--quiet", "--rm", "base", "debian-python")
    # pip is to trust what this machine trusts, as behind a company's proxy.
    (folder / "pip.conf").write_text(f"[global]\ncert = {_TRUST}\n")
    trust = [f"--volume={_TRUST}:{_TRUST}:ro", f"--volume={folder / 'pip.conf'}:/etc/pip.conf:ro"]
    base = "--build-arg=BASE_IMAGE=localhost/debian-python"
    run("build", "--quiet", "--pull-never", base, "--tag=nodelife", *trust, ROOT)
    run("from", "--pull-never", "--name=nodelife", "localhost/nodelife")
    run("images")
    yield command
    shutil.rmtree(folder)


def in_container(buildah, sandbox, *words):
    """The root file system belongs to root, and the folders that all may write to are mounted read-only."""
    shared = sandbox.folder.parent
    subprocess.run(["chmod", "-R", "a+rX", shared], check=True)
    (empty := sandbox.folder / "empty").mkdir(exist_ok=True)
    mounts = [f"--volume={shared}:/sandbox:ro", *(f"--volume={empty}:{path}:ro" for path in ("/tmp", "/var/tmp"))]
    sandbox.kubeconfig.write_text(sandbox.kubeconfig.read_text().replace(str(shared), "/sandbox"))
    variables = {name: value for name, value in sandbox.environment.items() if name not in ("PATH", "HOME")}
    inside = [*(f"--env={name}={value}" for name, value in variables.items()), "nodelife", "--", *words]
    return [*buildah, "run", *mounts, *(word.replace(str(shared), "/sandbox") for word in inside)]


def image_config(buildah):
    return json.loads(subprocess.check_output([*buildah, "inspect", "--type=image", "nodelife"]))["OCIv1"]["config"]


def test_reconcile_deletes_a_ghost_from_inside_the_image(buildah, sandbox):
    ghost, entrypoint = sandbox.pool_with_ghost(), image_config(buildah)["Entrypoint"]

    subprocess.run(in_container(buildah, sandbox, *entrypoint, "reconcile", *sandbox.connection_flags()), check=True)

    assert sandbox.present([ghost]) == []


def test_run_ends_cleanly_on_sigterm(buildah, sandbox):
    script = 'timeout --preserve-status --signal=TERM 15 "$@"'
    words = ["sh", "-c", script, "sh", *image_config(buildah)["Entrypoint"], "run", *sandbox.connection_flags()]

    run = subprocess.run(in_container(buildah, sandbox, *words), capture_output=True, text=True, check=True)

    assert "leading" in run.stderr and "stopping" in run.stderr
    eventually(lambda: sandbox.writes("leases")[-1]["requestObject"]["spec"]["holderIdentity"] == "")


def test_the_image_has_no_root_user_no_build_tools_and_no_demo(buildah, sandbox):
    config = image_config(buildah)
    script = (
        "import importlib.util, os, shutil\n"
        "assert os.getuid() == 65532 and not any(os.access(path, os.W_OK) for path in ('/', '/tmp', '/opt/nodelife'))\n"
        "assert not any(map(importlib.util.find_spec, ('pip', 'setuptools', 'rattler', 'nodelife.sandbox')))\n"
        "assert not any(map(shutil.which, ('gcc', 'make', 'pip')))"
    )

    subprocess.run(in_container(buildah, sandbox, "python", "-c", script), check=True)
    assert (config["User"], config["Labels"]["org.opencontainers.image.title"]) == ("65532:65532", "nodelife")
