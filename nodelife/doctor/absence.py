"""Asks Azure about things that never existed. The answers are those that deleted ones would give."""

import uuid
from collections.abc import Iterator

from nodelife.azure.compute import Compute
from nodelife.azure.http.patience import patiently
from nodelife.core.model.answers import Exists, Gone, Read, Unknown
from nodelife.core.model.ids import MachineId, Scope
from nodelife.doctor.checks import Check, Grade

_UNUSED_INSTANCE = "999999999"  # A scale set counts its instances up from 0.
_MEND_ANSWER = "Check that no proxy rewrites Azure's errors. If none does, report this answer as a bug in nodelife."


def _unused_name() -> str:
    return f"nodelife-probe-{uuid.uuid4().hex[:12]}"


def check_absence(compute: Compute, scope: Scope) -> Iterator[Check]:
    """`scope` has a machine that can be read."""
    if scope.scale_set is None:
        probes = {"VM": MachineId(scope, _unused_name())}
    else:
        nowhere = scope.sibling(_unused_name())
        compute.requester.forgive()
        yield _judge("scale set", scope, patiently(compute.get_scale_set, nowhere))
        probes = {"instance": MachineId(scope, _UNUSED_INSTANCE), "scale set's instance": MachineId(nowhere, "0")}
    for kind, machine_id in probes.items():
        compute.requester.forgive()
        yield _judge(kind, scope, patiently(compute.get_machine, machine_id))


def _judge(kind: str, scope: Scope, answer: Exists | Read | Gone | Unknown) -> Check:
    name = "absence"
    if isinstance(answer, Gone):
        return Check(name, Grade.OK, f"A missing {kind} gives 404 {answer.read.code}, which reads as gone.")
    stays = f"A missing {kind} does not read as gone, so its Node would stay."
    if not isinstance(answer, Unknown):
        return Check(name, Grade.FAIL, f"{stays} Azure says that it exists.", _MEND_ANSWER)
    status = answer.read.status if answer.read else 0
    if status == 403:
        mend = f"Assign the reader role on {scope.group_id} or above."
        return Check(name, Grade.WARN, f"{stays} {answer.message}", mend)
    if status in (0, 401, 429) or status >= 500:
        return Check(name, Grade.WARN, f"Cannot tell what a missing {kind} gives. {answer.message}", "Try again.")
    return Check(name, Grade.FAIL, f"{stays} {answer.message}", _MEND_ANSWER)


def check_role_scope(compute: Compute, subscription: str, groups: list[str]) -> Iterator[Check]:
    compute.requester.forgive()
    nowhere = MachineId(Scope(subscription, _unused_name(), None), "probe")
    if isinstance(answer := patiently(compute.get_machine, nowhere), Gone):
        yield Check("role scope", Grade.OK, f"A deleted group in subscription {subscription} would give a 404.")
    elif isinstance(answer, Unknown) and answer.read and answer.read.status == 403:
        yield Check(
            "role scope",
            Grade.WARN,
            f"The identity has no role above the worker group {', '.join(groups)}. "
            "If that group is deleted, Azure answers 403, which is never proof, and its Nodes stay.",
            f"Assign the reader role on /subscriptions/{subscription} instead.",
        )
