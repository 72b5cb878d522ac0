"""Azure's documented token buckets."""

import math
from dataclasses import replace

from nodelife.sandbox.exchange import Request, Response, failure

# Size, and refill a minute.
_ALL_READS = (250, 1500)
_ONE_RESOURCE = {"list-instances": (30, 10), "get-instance": (36, 12), "get-scale-set": (36, 12), "get-vm": (36, 12)}
_ONE_SUBSCRIPTION = {
    "list-instances": (1080, 360),
    "get-instance": (6000, 2000),
    "get-scale-set": (2400, 800),
    "get-vm": (24_000, 8000),
    "list-vms": (900, 300),
}


class Throttle:
    def __init__(self) -> None:
        self._full_at: dict[tuple[str, str], float] = {}

    def refusal(self, request: Request, subscription: str) -> Response | None:
        if wait := self._take(("", subscription), _ALL_READS, request.at):
            return failure(429, "SubscriptionRequestsThrottled", retry_after=wait)
        for limits, owner in ((_ONE_SUBSCRIPTION, subscription), (_ONE_RESOURCE, request.path)):
            bucket = limits.get(request.operation)
            if bucket and (wait := self._take((request.operation, owner), bucket, request.at)):
                refusal = failure(429, "OperationNotAllowed", retry_after=wait)
                return replace(
                    refusal, body={"error": refusal.body["error"] | {"details": [{"code": "TooManyRequests"}]}}
                )
        return None

    def _take(self, key: tuple[str, str], bucket: tuple[int, int], now: float) -> int:
        """The seconds until there is a token, or 0 where one was taken."""
        size, seconds_per_token = bucket[0], 60 / bucket[1]
        full_at = max(self._full_at.get(key, now), now) + seconds_per_token
        if (wait := full_at - now - size * seconds_per_token) > 1e-9:
            return math.ceil(wait)
        self._full_at[key] = full_at
        return 0
