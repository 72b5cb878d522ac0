"""The records and the audit, on a runtime."""

import time
from collections.abc import Callable

from nodelife.history.keeper import Keeper, Keeping
from nodelife.history.store import RecordStore
from nodelife.runtime.runtime import Runtime

_BRIEF_WAIT, _LONGEST_WAIT = 3.0, 60.0


class History:
    def __init__(self, runtime: Runtime, keeping: Keeping) -> None:
        self._runtime = runtime
        self._keeper = Keeper(runtime.controller, RecordStore(runtime.access.kube), keeping, dry_run=runtime.dry_run)

    def is_catching_up(self) -> bool:
        return self._keeper.is_catching_up

    def flush(self, is_pressed: Callable[[], bool] = lambda: True) -> None:
        """Waits for the unwritten records, briefly if it `is_pressed`. Call it once the runtime has finished."""
        began = time.monotonic()
        self._keeper.hurry()
        while self._keeper.busy and time.monotonic() - began < (_BRIEF_WAIT if is_pressed() else _LONGEST_WAIT):
            self._runtime.turn()
