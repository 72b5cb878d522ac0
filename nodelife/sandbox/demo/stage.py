"""Runs the demo's controller, and checks each outcome before it is told. A wrong one raises TourFailed."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator
from typing import Protocol

from nodelife.core.errors import NodelifeError
from nodelife.core.text import count, excerpt
from nodelife.sandbox.processes import NODELIFE
from nodelife.sandbox.store import Json
from nodelife.sandbox.world import World, wait_until

_PATIENCE = 120.0


class TourFailed(NodelifeError):
    pass


class Narrator(Protocol):
    def scene(self, title: str) -> None: ...

    def waiting(self, what: str) -> None: ...

    def seen(self, what: str, seconds: float) -> None: ...

    def aside(self, label: str, text: str) -> None: ...

    def output(self, line: str) -> None: ...


class Stage:
    def __init__(self, world: World, narrator: Narrator, flags: list[str]) -> None:
        self._world, self._narrator, self._log_path = world, narrator, world.folder / "controller.log"
        self._began, self._reads_before = time.monotonic(), 0
        self._controller = world.start([*NODELIFE, "run", "--log-format=json", *flags], self._log_path.name)

    def stop_controller(self) -> None:
        self._controller.terminate()
        self._controller.wait()

    def scene(self, title: str) -> None:
        self._narrator.scene(title)
        self._began, self._reads_before = time.monotonic(), len(self._world.arm.requests)

    def reads(self) -> str:
        return count(len(self._world.arm.requests) - self._reads_before, "Azure read")

    def expect(self, what: str, condition: Callable[[], object]) -> None:
        self.wait(what, condition)
        self.require(what, True)

    def wait(self, what: str, condition: Callable[[], object]) -> None:
        self._narrator.waiting(what)
        try:
            wait_until(lambda: condition() or self._controller.poll() is not None, _PATIENCE, what, pause=0.25)
        except TimeoutError:
            raise self._failure(what) from None
        if self._controller.poll() is not None:
            raise self._failure(what)

    def require(self, what: str, holds: bool) -> None:
        if not holds:
            raise self._failure(what)
        self._narrator.seen(what, time.monotonic() - self._began)

    def logged(self, event: str, **fields: str) -> Json | None:
        return next((line for line in self._log() if line["event"] == event and fields.items() <= line.items()), None)

    def quote(self, event: str, **fields: str) -> None:
        self.wait(f"the log says {event!r}", lambda: self.logged(event, **fields))
        line = self.logged(event, **fields) or {}
        reason = f" ({line['reason']})" if "reason" in line else ""
        self._narrator.aside("log:", f"{event}: {line['node']}{reason}. {line.get('message', '')}")

    def command(self, *words: str, columns: int, status: int = 0) -> None:
        """Runs nodelife as an operator would, and shows what it prints."""
        world, typed = self._world, " ".join(["nodelife", *words])
        self._narrator.aside("$", typed)
        self._narrator.waiting(typed)
        variables = {"KUBECONFIG": world.plane.kubeconfig("admin"), "AZURE_CREDENTIAL_FILE": world.cloud_config}
        environment = world.environment | {name: str(value) for name, value in variables.items()}
        run = subprocess.run(
            [*NODELIFE, *words],
            env=environment | {"COLUMNS": str(columns)},
            capture_output=True,
            text=True,
            check=False,
        )
        for line in run.stdout.splitlines():
            self._narrator.output(line)
        if run.returncode != status:
            raise TourFailed(f"`{typed}` exited with status {run.returncode}: {excerpt(run.stderr)}")

    def _failure(self, what: str) -> TourFailed:
        last_line = self._log_path.read_text().strip().rpartition("\n")[2]
        return TourFailed(f"The demo expected that {what}, and that is not so. The controller last said: {last_line}")

    def _log(self) -> Iterator[Json]:
        lines = self._log_path.read_text().rpartition("\n")[0].splitlines()
        return (json.loads(line) for line in lines if line.startswith("{"))
