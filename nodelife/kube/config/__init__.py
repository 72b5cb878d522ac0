"""Where the API server is, and who we are to it."""

from nodelife.kube.config.source import KubeSource

__all__ = ["KubeSource"]
