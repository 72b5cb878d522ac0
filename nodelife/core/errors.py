"""Errors whose text is fit to show to an operator as it is."""


class NodelifeError(Exception):
    """The base of every error that nodelife raises on purpose."""


class ConfigError(NodelifeError):
    """A configuration source is missing, malformed or ambiguous."""


class InvalidProviderID(NodelifeError, ValueError):
    """The text does not name an Azure virtual machine or scale set instance."""


class UnknownInstanceState(NodelifeError):
    """Azure gave no usable answer. This never means that the machine is gone."""
