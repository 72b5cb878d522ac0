"""A virtual clock, and what is due on it."""

import heapq
import itertools


class Timeline:
    def __init__(self):
        self.now = 1000.0
        self._due = []
        self._order = itertools.count()

    def __call__(self):
        return self.now

    def after(self, seconds, action, *arguments):
        heapq.heappush(self._due, (self.now + max(seconds, 0), next(self._order), action, arguments))

    def run_for(self, seconds):
        end, due = self.now + seconds, self._due
        while due and due[0][0] <= end:
            self.now, _, action, arguments = heapq.heappop(due)
            action(*arguments)
        self.now = end
