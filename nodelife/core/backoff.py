FIRST_DELAY = 5.0
LONGEST_DELAY = 300.0


def doubling(attempt: int, first: float = FIRST_DELAY, longest: float = LONGEST_DELAY) -> float:
    """The wait after the given attempt, counted from 1."""
    return min(first * 2.0 ** min(max(attempt - 1, 0), 30), longest)
