"""Jobs that block, taking turns with the timeline. One runs at a time, so a seed always plays the same way."""

from typing import ClassVar

from greenlet import getcurrent, greenlet


class Abandoned(BaseException):
    """Unwinds a job whose process or world has ended."""


class Worker(greenlet):
    _unfinished: ClassVar[set] = set()

    def run(self, job):
        self._unfinished.add(self)
        try:
            job()
        except Abandoned:
            pass
        finally:
            self._unfinished.discard(self)

    @staticmethod
    def current():
        return worker if isinstance(worker := getcurrent(), Worker) else None

    @classmethod
    def abandon_all(cls):
        while cls._unfinished:
            next(iter(cls._unfinished)).throw(Abandoned)
