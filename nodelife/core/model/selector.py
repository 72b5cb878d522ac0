"""Kubernetes label selectors. They are matched here, because Nodes outside the selector still serve as witnesses."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

_KEY = r"[A-Za-z0-9][A-Za-z0-9._/-]*"
_VALUE = r"[A-Za-z0-9._-]*"
_EXISTENCE = re.compile(rf"(!?)\s*({_KEY})")
_EQUALITY = re.compile(rf"({_KEY})\s*(!=|==|=)\s*({_VALUE})")
_MEMBERSHIP = re.compile(rf"({_KEY})\s+(in|notin)\s*\((\s*+{_VALUE}\s*+(?:,\s*+{_VALUE}\s*+)*)\)")
_COMMA_OUTSIDE_PARENTHESES = re.compile(r",(?![^()]*\))")


@dataclass(frozen=True, slots=True)
class Requirement:
    """As an object's `matchExpressions` hold it."""

    key: str
    operator: str
    values: tuple[str, ...] = ()

    def is_met(self, labels: Mapping[str, str]) -> bool:
        takes_any_value = self.operator in ("Exists", "DoesNotExist")
        is_there = self.key in labels and (takes_any_value or labels[self.key] in self.values)
        return is_there == (self.operator in ("In", "Exists"))


@dataclass(frozen=True, slots=True)
class Selector:
    requirements: tuple[Requirement, ...] = ()
    text: str = field(default="", compare=False)

    @classmethod
    def parse(cls, text: str) -> "Selector":
        terms = _COMMA_OUTSIDE_PARENTHESES.split(text) if text.strip() else []
        return cls(tuple(_parse_term(term.strip()) for term in terms), text)

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.is_met(labels) for requirement in self.requirements)


def _parse_term(term: str) -> Requirement:
    if match := _EXISTENCE.fullmatch(term):
        return Requirement(match[2], "DoesNotExist" if match[1] else "Exists")
    if match := _EQUALITY.fullmatch(term) or _MEMBERSHIP.fullmatch(term):
        values = tuple(sorted(value.strip() for value in match[3].split(",")))
        return Requirement(match[1], "NotIn" if match[2] in ("!=", "notin") else "In", values)
    raise ValueError(f"{term!r} is not a label requirement such as key=value, key!=value, key in (a,b), key or !key")
