"""The threads beside the loop. They are daemons, since a call that hangs must not delay the exit."""

import threading
from collections.abc import Callable
from queue import SimpleQueue

from nodelife.controller.tasks import Action

_MOST_WORKERS = 40


class ThreadDied(Exception):
    pass


class Threads:
    def __init__(self, post: Callable[[Action], None]) -> None:
        self._post = post
        self._jobs: SimpleQueue[Action | None] = SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._workers = 0

    def start(self, name: str, work: Action) -> threading.Thread:
        """If `work` raises, so does the loop."""
        thread = threading.Thread(target=self._supervise, args=(name, work), name=name, daemon=True)
        thread.start()
        return thread

    def submit(self, job: Action) -> None:
        self._jobs.put(job)
        if not self._idle.acquire(blocking=False) and self._workers < _MOST_WORKERS:
            self._workers += 1
            self.start(f"worker-{self._workers}", self._work)

    def dismiss_workers(self) -> None:
        for _ in range(self._workers):
            self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            job()
            del job  # It may hold a whole listing.
            self._idle.release()

    def _supervise(self, name: str, work: Action) -> None:
        try:
            work()
        except BaseException as error:
            cause = error

            def fail() -> None:
                raise ThreadDied(f"The thread {name} died.") from cause

            self._post(fail)
