"""Kubernetes label selectors. They are matched here, because Nodes outside the selector still serve as witnesses."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

_KEY = r"[A-Za-z0-9][A-Za-z0-9._/-]*"
_VALUE = r"[A-Za-z0-9._-]*"
_EXISTENCE = re.compile(rf"(!?)\s*({_KEY})")
_EQUALITY = re.compile(rf"({_KEY})\s*(!=|==|=)\s*({_VALUE})")
_MEMBERSHIP = re.compile(rf"({_KEY})\s+(in|notin)\s*\((\s*+{_VALUE}\s*+(?:,\s*+{_VALUE}\s*+)*)\)")
_COMMA_OUTSIDE_PARENTHESES = re.compile(r",(?![^()]*\))")


@dataclass(frozen=True, slots=True)
class _Requirement:
    key: str
    values: frozenset[str] | None
    negated: bool

    def holds(self, labels: Mapping[str, str]) -> bool:
        found = self.key in labels and (self.values is None or labels[self.key] in self.values)
        return found != self.negated


@dataclass(frozen=True, slots=True)
class Selector:
    requirements: tuple[_Requirement, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Selector":
        terms = _COMMA_OUTSIDE_PARENTHESES.split(text) if text.strip() else []
        return cls(tuple(_parse_term(term.strip()) for term in terms))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.holds(labels) for requirement in self.requirements)


def _parse_term(term: str) -> _Requirement:
    if match := _EXISTENCE.fullmatch(term):
        return _Requirement(match[2], None, negated=bool(match[1]))
    if match := _EQUALITY.fullmatch(term) or _MEMBERSHIP.fullmatch(term):
        values = frozenset(value.strip() for value in match[3].split(","))
        return _Requirement(match[1], values, negated=match[2] in ("!=", "notin"))
    raise ValueError(f"{term!r} is not a label requirement such as key=value, key!=value, key in (a,b), key or !key")
