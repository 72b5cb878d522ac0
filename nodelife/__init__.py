"""Asks Azure whether the machine behind a Kubernetes Node exists. See docs/python-api.md."""

from typing import TYPE_CHECKING

from nodelife.core.errors import ConfigError, InvalidProviderID, NodelifeError, UnknownInstanceState
from nodelife.core.version import VERSION

if TYPE_CHECKING:
    from nodelife.azure.instances import Instances

__version__ = VERSION
__all__ = ["ConfigError", "Instances", "InvalidProviderID", "NodelifeError", "UnknownInstanceState"]


def __getattr__(name: str) -> object:
    if name != "Instances":
        raise AttributeError(f"module 'nodelife' has no attribute {name!r}")
    from nodelife.azure.instances import Instances  # The Azure SDK loads on first use.

    return Instances
