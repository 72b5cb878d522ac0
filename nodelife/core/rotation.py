"""Keeps a value in step with the files or Secret that it is built from."""

from collections.abc import Callable
from typing import Generic, TypeVar

Source = TypeVar("Source")
Value = TypeVar("Value")


class Rotating(Generic[Source, Value]):
    """A new version replaces the old only once it has been built and shown to work."""

    def __init__(
        self, read: Callable[[], Source], build: Callable[[Source], Value], verify: Callable[[Value], object]
    ) -> None:
        self._read, self._build, self._verify = read, build, verify
        self.source = read()
        self.current = build(self.source)

    def reload(self) -> bool:
        """True where a new version is now in use. Raises NodelifeError for a broken one."""
        source = self._read()
        if source == self.source:
            return False
        candidate = self._build(source)
        self._verify(candidate)
        self.source, self.current = source, candidate
        return True
