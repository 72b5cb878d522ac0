"""List, then watch. The client's own informer has no backoff, no timeout and no relist after a 410."""

import contextlib
import random
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar
from urllib.parse import urlencode

import msgspec

from nodelife.core.backoff import doubling
from nodelife.kube.client import KubeClient, KubeError
from nodelife.kube.shapes import Shape, Status

_Value = TypeVar("_Value")
_Sent = TypeVar("_Sent", contravariant=True)
_Object = TypeVar("_Object")

_WATCH_SECONDS = (30, 45)  # Bookmarks are no heartbeat, so only the server's own timeout shows that a watch lives.
_READ_SLACK = 5
_LONGEST_BACKOFF = 8.0


class _Event(Shape, Generic[_Object]):
    type: str
    object: _Object


class Sink(Protocol[_Sent]):
    def listed(self, items: Mapping[str, _Sent]) -> None:
        """Comes only once the watch is open: a list that cannot be kept up to date is not being in sync."""

    def watching(self) -> None: ...

    def changed(self, name: str, item: _Sent | None) -> None:
        """None means deleted."""

    def failed(self, error: KubeError) -> None: ...


@dataclass(frozen=True)
class Collection(Generic[_Value]):
    path: str
    shape: type[Any]
    convert: Callable[[Any], _Value]
    query: Mapping[str, str] = field(default_factory=dict)
    page_size: int = 1000
    tells_early: bool = False  # Each page of a list reaches the sink as changes, before the list is complete.

    def read(self, client: KubeClient, early: Sink[_Value] | None = None) -> tuple[dict[str, _Value], str]:
        """Every item by name, and the resourceVersion to watch from."""
        items, version = {}, ""
        for page in client.pages(self.path, self.shape, self.query, self.page_size):
            for item in page.items:
                value = items[item.metadata.name] = self.convert(item)
                if early and self.tells_early:
                    early.changed(item.metadata.name, value)
            version = page.metadata.resource_version
        return items, version


class Watch(Generic[_Value]):
    def __init__(self, client: KubeClient, collection: Collection[_Value], sink: Sink[_Value]) -> None:
        self._client, self._collection, self._sink = client, collection, sink
        self._decode = msgspec.json.Decoder(_Event[collection.shape]).decode  # type: ignore[name-defined]
        self._abort: Callable[[], None] = lambda: None
        self._untold_list: Mapping[str, _Value] | None = None
        self._restart = threading.Event()
        self._stopped = threading.Event()

    def restart(self) -> None:
        """Lists again, for a watch that has gone dead without closing."""
        self._restart.set()
        with contextlib.suppress(OSError, ValueError, RuntimeError):  # The stream has ended by itself.
            self._abort()

    def stop(self) -> None:
        self._stopped.set()
        self.restart()

    def run(self) -> None:
        failures = 0
        while not self._stopped.is_set():
            self._restart.clear()
            began = time.monotonic()
            try:
                self._list_and_watch()
            except KubeError as error:
                if self._restart.is_set():
                    continue
                failures = 1 if time.monotonic() - began > _WATCH_SECONDS[0] else failures + 1
                if error.status != 410 or failures > 2:  # After a lone 410 the list tells all that was missed.
                    self._sink.failed(error)
                delay = doubling(failures, 0.5, _LONGEST_BACKOFF) * random.uniform(1, 1.25)
                self._stopped.wait(max(delay, error.retry_after))

    def _list_and_watch(self) -> None:
        self._untold_list, version = self._collection.read(self._client, self._sink)
        # A restart waits for the list to be told, or frequent ones would starve a slow list.
        while self._untold_list is not None or not self._restart.is_set():
            seconds, began = random.randint(*_WATCH_SECONDS), time.monotonic()
            before_last, last = self._watch(version, seconds)
            lasted = time.monotonic() - began
            if lasted < 1 and not self._restart.is_set():
                raise KubeError(f"The API server at {self._client.host} ended a watch at once.")
            # Objects written in one etcd transaction share a version, and a watch that the server dropped for falling
            # behind may have told only some of them. Hearing the last version twice does no harm.
            version = before_last if lasted < seconds else last

    def _watch(self, version: str, seconds: int) -> tuple[str, str]:
        """Returns the last two versions heard of."""
        before_last = version
        options = {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": seconds,
        }
        target = f"{self._collection.path}?{urlencode({**self._collection.query, **options})}"
        convert, changed, pending = self._collection.convert, self._sink.changed, b""
        for piece in self._client.stream(target, seconds + _READ_SLACK, self._opened):
            *lines, pending = (pending + piece).split(b"\n")
            for line in lines:
                event = self._event(line)
                meta = event.object.metadata
                if meta.resource_version != version:
                    before_last, version = version, meta.resource_version
                if event.type != "BOOKMARK":
                    changed(meta.name, None if event.type == "DELETED" else convert(event.object))
        return before_last, version

    def _opened(self, abort: Callable[[], None]) -> None:
        self._abort = abort
        if self._untold_list is not None:
            self._sink.listed(self._untold_list)
            self._untold_list = None
        self._sink.watching()
        if self._restart.is_set():
            abort()

    def _event(self, line: bytes) -> _Event[Any]:
        with contextlib.suppress(ValueError):
            if (event := self._decode(line)).type != "ERROR":
                return event
        try:
            status = msgspec.json.decode(line, type=_Event[Status]).object
        except ValueError:
            status = Status("an event of the wrong shape")
        raise KubeError(f"The watch of {self._collection.path} ended with {status.message}.", status.code)
