"""Whether nodelife may release. Where it may not, it stops at the taint, says so once, and tries again later."""

import contextlib
import math
from dataclasses import replace

from nodelife.controller.tasks import CLUSTER_READS, Task, together
from nodelife.controller.workspace import Workspace
from nodelife.kube.client import KubeError
from nodelife.kube.cluster import ClusterReader
from nodelife.kube.permissions import Need, Permission, permissions

_NEEDED = [permission for permission in permissions("", "") if permission.need is Need.RELEASING]
_ASK_AGAIN_AFTER = 60.0
_TRY_AGAIN_AFTER = 600.0


class Rights:
    def __init__(self, workspace: Workspace, reader: ClusterReader, *, is_dry_run: bool) -> None:
        self._workspace, self._reader = workspace, reader
        self._is_wanted = workspace.policy.release and not is_dry_run
        self._ask_at = -math.inf
        self._has_warned = False
        workspace.journal.metrics.releasing.set(workspace.policy.release)

    def check(self) -> Task[None]:
        """Asks the API server where that is due. Without an answer, the writes themselves will tell."""
        clock, missing = self._workspace.clock, []

        def ask(permission: Permission) -> Task[None]:
            if not (
                yield from self._workspace.tasks.call_cluster(CLUSTER_READS, lambda: self._reader.allows(permission))
            ):
                missing.append(f"{permission.verb} {permission.subject}")

        if not self._is_wanted or clock() < (asked_for := self._ask_at):
            return
        with contextlib.suppress(KubeError):
            yield from together(map(ask, _NEEDED))
        if self._ask_at != asked_for:  # A newer answer, or a refusal, came first.
            return
        if missing:
            self._stop(f"It lacks the rights to {', '.join(sorted(missing))}.", _ASK_AGAIN_AFTER)
        else:
            self._ask_at = math.inf
            self._set(True)

    def doubt(self, error: KubeError) -> None:
        """A 403 for one pod may come from a webhook, or from a right that was taken away. The next check tells."""
        if error.status == 403 and self._ask_at == math.inf:
            self._ask_at = self._workspace.clock()

    def refused(self, what: str, error: KubeError) -> None:
        self._stop(f"The API server refused {what}: {error}", _TRY_AGAIN_AFTER)

    def cordon_refused(self, error: KubeError) -> None:
        """A policy may refuse it for some Nodes only, so the next Node is tried all the same."""
        self._workspace.journal.metrics.releasing.set(False)
        self._warn_once(f"The API server refused the cordon: {error}")

    def cordon_worked(self) -> None:
        self._workspace.journal.metrics.releasing.set(self._workspace.policy.release)

    def _stop(self, why: str, seconds: float) -> None:
        self._ask_at = self._workspace.clock() + seconds
        self._set(False)
        self._warn_once(why)

    def _warn_once(self, why: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            self._workspace.journal.cannot_release(why)

    def _set(self, release: bool) -> None:
        workspace = self._workspace
        if release != workspace.policy.release:
            workspace.policy = replace(workspace.policy, release=release)
            workspace.journal.metrics.releasing.set(release)
            workspace.touch_silent_nodes()
