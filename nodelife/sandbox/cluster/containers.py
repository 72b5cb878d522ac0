"""The container runtime. A container of nodelife's image is a local process; any other only counts as running."""

import re
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import urllib3

from nodelife.core.text import format_timestamp
from nodelife.sandbox.api import ApiError
from nodelife.sandbox.cluster.launch import CannotStart, Launch, Launcher
from nodelife.sandbox.cluster.logs import log_path
from nodelife.sandbox.processes import Processes
from nodelife.sandbox.store import Json

_OUR_IMAGE = re.compile(r"(.*/)?nodelife([:@][^/]*)?")
_RETRY_SECONDS = 2
_FIRST_BACKOFF, _LONGEST_BACKOFF = 10, 300


@dataclass(slots=True)
class _Container:
    node: str
    state: Json = field(default_factory=dict)
    last_state: Json | None = None
    process: subprocess.Popen[bytes] | None = None
    launch: Launch | None = None
    starts: int = 0
    ready: bool = False
    next_try: float = 0
    kill_at: float | None = None


class Containers:
    """`is_up` says whether a Node's machine runs. Its processes die with it."""

    def __init__(self, launcher: Launcher, folder: Path, is_up: Callable[[str], bool]) -> None:
        self._launcher, self._folder, self._is_up = launcher, folder, is_up
        self._processes = Processes()
        self._by_pod: dict[str, dict[str, _Container]] = {}

    def run(self, pod: Json) -> list[Json]:
        """Starts what should be running, and returns the pod's `containerStatuses`."""
        statuses = []
        for spec in pod["spec"]["containers"]:
            known = self._by_pod.setdefault(pod["metadata"]["uid"], {})
            container = known.setdefault(spec["name"], _Container(pod["spec"]["nodeName"]))
            if _OUR_IMAGE.fullmatch(spec["image"]):
                self._supervise(container, pod, spec)
            elif not container.ready:
                container.state, container.ready = _running(), True
            status = {"name": spec["name"], "image": spec["image"], "ready": container.ready, "state": container.state}
            status["restartCount"] = max(0, container.starts - 1)
            statuses.append(status | ({"lastState": container.last_state} if container.last_state else {}))
        return statuses

    def has_process(self, pod: Json) -> bool:
        return any(container.process for container in self._by_pod.get(pod["metadata"]["uid"], {}).values())

    def stop(self, pod: Json) -> bool:
        """Sends SIGTERM, and SIGKILL after the pod's grace period. Returns whether all its processes have ended."""
        ended, now = True, time.monotonic()
        for container in self._by_pod.get(pod["metadata"]["uid"], {}).values():
            if container.process and container.process.poll() is None:
                ended = False
                if container.kill_at is None:
                    container.kill_at = now + pod["metadata"].get("deletionGracePeriodSeconds", 0)
                    container.process.terminate()
                elif now >= container.kill_at:
                    container.process.kill()
        return ended

    def reap(self, pod_uids: set[str]) -> None:
        """Kills the processes whose pod is gone, or whose machine is off."""
        for uid, containers in list(self._by_pod.items()):
            for container in containers.values():
                if container.process and uid not in pod_uids:
                    self._processes.end(container.process)
                elif container.process and not self._is_up(container.node):
                    container.process.kill()
            if uid not in pod_uids:
                del self._by_pod[uid]

    def end_all(self) -> None:
        self._processes.end_all()

    def _supervise(self, container: _Container, pod: Json, spec: Json) -> None:
        now = time.monotonic()
        if container.process and (code := container.process.poll()) is not None:
            self._processes.end(container.process)
            _note_exit(container, code if code >= 0 else 128 - code, pod["spec"]["restartPolicy"])
        if "terminated" in container.state or now < container.next_try:
            return
        container.next_try = now + _RETRY_SECONDS
        if container.process is None:
            self._start(container, pod, spec)
        elif container.launch:
            container.ready = _answers(container.launch.readiness_url)

    def _start(self, container: _Container, pod: Json, spec: Json) -> None:
        try:
            container.launch = launch = self._launcher.prepare(pod, spec)
        except (CannotStart, ApiError) as error:
            container.state = {"waiting": {"reason": "CreateContainerConfigError", "message": str(error)}}
            return
        log = log_path(self._folder, pod["metadata"]["namespace"], pod["metadata"]["name"], spec["name"])
        container.process = self._processes.start(launch.command, log, launch.environment)
        container.state, container.ready = _running(), launch.readiness_url is None
        container.starts += 1


def _running() -> Json:
    return {"running": {"startedAt": format_timestamp(time.time())}}


def _note_exit(container: _Container, code: int, restart_policy: str) -> None:
    ending = {"exitCode": code, "reason": "Error" if code else "Completed", "finishedAt": format_timestamp(time.time())}
    container.process, container.ready, container.state = None, False, {"terminated": ending}
    if restart_policy == "Always" or (restart_policy == "OnFailure" and code):
        container.last_state, container.state = container.state, {"waiting": {"reason": "CrashLoopBackOff"}}
        container.next_try = time.monotonic() + min(_LONGEST_BACKOFF, _FIRST_BACKOFF * 2 ** (container.starts - 1))


def _answers(url: str | None) -> bool:
    try:
        return url is None or urllib3.request("GET", url, retries=False, timeout=2).status < 400
    except urllib3.exceptions.HTTPError:
        return False
