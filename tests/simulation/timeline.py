"""A virtual clock, what is due on it, and calls that block on it."""

import heapq
import itertools

from tests.simulation.workers import Worker


class Timeline:
    def __init__(self):
        self.now = 1000.0
        self._due = []
        self._order = itertools.count()

    def __call__(self):
        return self.now

    def after(self, seconds, action, *arguments):
        moment = self.now + seconds if seconds > 0 else self.now
        heapq.heappush(self._due, (moment, next(self._order), action, arguments))

    def run_for(self, seconds):
        end, due = self.now + max(seconds, 0), self._due
        while due and due[0][0] <= end:
            self.now, _, action, arguments = heapq.heappop(due)
            action(*arguments)
        self.now = end

    def spawn(self, job):
        """Starts a job that may block, as a thread of the program does."""
        self.after(0, lambda: Worker().switch(job))

    def sleep(self, seconds):
        worker = Worker.current()
        self.after(seconds, worker.switch)
        worker.parent.switch()

    def round_trip(self, serve, there, back, deadline, timed_out):
        """Blocks for a request. The server still serves one that its caller has given up on.

        Outside a job, as when a test calls a client itself, no time passes.
        """
        if Worker.current() is None:
            return serve()
        outcome = []

        def arrive():
            try:
                outcome.append(serve())
            except Exception as error:
                outcome.append(error)

        self.after(there, arrive)
        self.sleep(min(there + back, deadline))
        if there + back > deadline:
            raise timed_out
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return outcome[0]
