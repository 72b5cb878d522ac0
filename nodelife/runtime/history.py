"""The records and the audit, on a runtime."""

import time
from collections.abc import Callable

from nodelife.azure.lookup import Lookup
from nodelife.history.keeper import Keeper, Keeping
from nodelife.history.store import RecordStore
from nodelife.runtime.runtime import Runtime

_BRIEF_WAIT, _LONGEST_WAIT = 3.0, 60.0


class History:
    def __init__(self, runtime: Runtime, keeping: Keeping) -> None:
        azure, store = runtime.access.azure, RecordStore(runtime.access.kube)
        lookup = Lookup(azure.compute, azure.cache, time.monotonic)
        self._runtime = runtime
        self._keeper = Keeper(runtime.controller, lookup, store, keeping, dry_run=runtime.dry_run)

    def flush(self, is_pressed: Callable[[], bool] = lambda: True) -> None:
        """Waits for the unwritten records, briefly if it `is_pressed`. Call it once the runtime has finished."""
        began = time.monotonic()
        self._keeper.hurry()
        while self._keeper.busy and time.monotonic() - began < (_BRIEF_WAIT if is_pressed() else _LONGEST_WAIT):
            self._runtime.turn()
