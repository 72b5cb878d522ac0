"""Durations, timestamps and untrusted text, to and from strings."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_TERM = r"([0-9]{1,9}(?:\.[0-9]+)?)(ms|s|m|h)"


def parse_duration(text: str) -> float:
    if text != "0" and not re.fullmatch(f"(?:{_TERM})+", text):
        raise ValueError(f"{text!r} is not a duration such as 30s, 5m or 1h30m")
    return float(sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(_TERM, text)))


def format_duration(seconds: float, *, short: bool = False) -> str:
    """The two largest units, such as `1h30m`, or only the largest."""
    rest = max(0, round(seconds))
    for large, large_unit, small, small_unit in ((86400, "d", 3600, "h"), (3600, "h", 60, "m"), (60, "m", 1, "s")):
        if rest >= large:
            remainder = rest % large // small
            return f"{rest // large}{large_unit}" + (f"{remainder}{small_unit}" if remainder and not short else "")
    return f"{rest}s"


def parse_timestamp(text: str | None) -> float | None:
    try:
        moment = datetime.fromisoformat(text or "")
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except ValueError:
        return None


def format_timestamp(epoch: float, *, micro: bool = False) -> str:
    return datetime.fromtimestamp(epoch, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ" if micro else "%Y-%m-%dT%H:%M:%SZ")


def printable(text: str) -> str:
    """Spells out control characters, so that foreign text cannot steer a terminal or forge a log line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def excerpt(text: str, limit: int = 300) -> str:
    """Foreign text as one short, printable line."""
    line = printable(" ".join(text[: limit * 4].split()))
    return line if len(line) <= limit else line[: limit - 3] + "..."


def describe_failure(error: BaseException) -> str:
    """The telling part of a transport error, without the object addresses that differ on every attempt."""
    text = str(error)
    if "timed out" in text.lower():
        return "timed out"
    cause = re.search(
        r"\[(?:Errno -?\d+|SSL[^\]]*)\] ([^'\"()]+)|(Remote end closed[^'\"]*|Connection reset[^'\"]*)", text
    )
    return excerpt(cause[1] or cause[2] if cause else re.sub(r" at 0x[0-9a-f]+", "", text))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def name_some(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
