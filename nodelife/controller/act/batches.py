"""Lets one request serve all that have been waiting for it."""

from collections.abc import Callable
from typing import Generic, TypeVar

from nodelife.controller.tasks import Task, Tasks

_Item = TypeVar("_Item")


class Batches(Generic[_Item]):
    """Runs `work` on one batch at a time. What is added meanwhile waits for the next."""

    def __init__(self, tasks: Tasks, work: Callable[[list[_Item]], Task[None]]) -> None:
        self._tasks, self._work = tasks, work
        self._waiting: list[tuple[_Item, Callable[[], object]]] = []
        self.is_running = False

    @property
    def is_busy(self) -> bool:
        return self.is_running or bool(self._waiting)

    def add(self, item: _Item, done: Callable[[], object] = lambda: None) -> None:
        self._waiting.append((item, done))

    def start(self) -> None:
        if self._waiting and not self.is_running:
            self.is_running, batch, self._waiting = True, self._waiting, []
            self._tasks.spawn(self._run(batch))

    def _run(self, batch: list[tuple[_Item, Callable[[], object]]]) -> Task[None]:
        yield from self._work([item for item, _ in batch])
        self.is_running = False
        for _, done in batch:
            done()
