"""For callers that may block: sits out our own limiter, and never Azure's failures."""

import time
from collections.abc import Callable, Iterable
from multiprocessing.pool import ThreadPool
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_result

from nodelife.core.model.answers import Deferred

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_AT_ONCE = 8


def patiently(read: Callable[[_Item], _Result | Deferred], item: _Item) -> _Result:
    def until_allowed(state: RetryCallState) -> float:
        assert state.outcome is not None
        return max(0.0, float(state.outcome.result().retry_at) - time.monotonic())

    is_deferred = retry_if_result(lambda result: isinstance(result, Deferred))
    result = Retrying(retry=is_deferred, wait=until_allowed)(read, item)
    assert not isinstance(result, Deferred)
    return result


def patiently_each(read: Callable[[_Item], _Result | Deferred], items: Iterable[_Item]) -> list[_Result]:
    with ThreadPool(_AT_ONCE) as pool:  # Its threads are daemons, so Ctrl-C need not wait for Azure.
        return pool.map(lambda item: patiently(read, item), items, chunksize=1)
