"""Tries a request to the API server again at once."""

from collections.abc import Callable

from tenacity import Retrying, retry_if_exception, stop_after_attempt

from nodelife.kube.errors import KubeError


def attempts(most: int, may_pass: Callable[[KubeError], bool] = lambda error: True) -> Retrying:
    """The last attempt's error is raised as it is."""
    is_worth_it = retry_if_exception(lambda error: isinstance(error, KubeError) and may_pass(error))
    return Retrying(stop=stop_after_attempt(most), retry=is_worth_it, reraise=True)
