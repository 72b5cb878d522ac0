import os
import re
import signal
import subprocess

import psutil

from nodelife.sandbox.world import NODELIFE


def start_demo(folder, *flags):
    environment = os.environ | {"TMPDIR": str(folder), "COLUMNS": "80"}
    return subprocess.Popen([*NODELIFE, "demo", *flags], env=environment, stdout=subprocess.PIPE, text=True)


def read_until(demo, text):
    output = ""
    while text not in output:
        line = demo.stdout.readline()
        assert line, output
        output += line
    return output


def interrupt(demo, folder):
    """Returns the exit code, having checked that nothing is left behind."""
    children = psutil.Process(demo.pid).children(recursive=True)
    demo.send_signal(signal.SIGINT)
    demo.communicate(timeout=60)
    assert len(children) >= 3
    assert [child for child in children if child.is_running()] == []
    assert list(folder.iterdir()) == []
    return demo.returncode


def test_the_demo_checks_every_outcome_and_keep_leaves_a_sandbox_to_try(tmp_path, tmp_path_factory):
    demo = start_demo(tmp_path, "--keep")
    try:
        output = read_until(demo, "nodelife orphans")
        exports = "\n".join(re.findall(r"^export .*", output, re.MULTILINE))
        script = f"{exports}\nkubectl get nodes && nodelife orphans"
        bare = {"PATH": os.defpath, "HOME": str(tmp_path_factory.mktemp("home"))}  # kubectl keeps a cache there.
        tried = subprocess.run(["/bin/sh", "-c", script], env=bare, capture_output=True, text=True, check=True)
    finally:
        code = interrupt(demo, tmp_path)

    assert "Every outcome was as it should be" in output
    assert "web000000" in tried.stdout and "status 51" in tried.stdout
    assert code == 0


def test_ctrl_c_in_the_middle_leaves_nothing_behind(tmp_path):
    demo = start_demo(tmp_path)
    read_until(demo, "nodelife is watching")

    assert interrupt(demo, tmp_path) == 130
