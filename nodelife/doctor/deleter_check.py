"""Says who deletes the Nodes of missing machines now: the cloud-controller-manager, nodelife, both or neither."""

from nodelife.core.text import excerpt
from nodelife.doctor.checks import Check, Verdict
from nodelife.doctor.deleters import LIFECYCLE, Deleter, without_lifecycle

_NAME = "cloud-controller-manager"
_RISK = "deletes a Node on one 404, and nodelife's safeguards cannot stop it."
_GO_LIVE = "Take nodelife live: dryRun=false in the chart, or the component `live` with Kustomize."


def check_deleters(theirs: Deleter, ours: Deleter) -> Check:
    facts = f"The {_NAME} {theirs.because}. nodelife {ours.because}."
    if theirs.deletes is not False:
        if theirs.deletes:
            headline = "BOTH delete Nodes now" if ours.deletes else f"The {_NAME} deletes Nodes now"
        else:
            headline = "BOTH may be deleting Nodes now" if ours.deletes else f"The {_NAME} may be deleting Nodes now"
        risk = f"That controller {_RISK}" if theirs.deletes else f"Unless its lifecycle controller is off, it {_RISK}"
        return Check(_NAME, Verdict.WARN, f"{headline}. {facts} {risk}", _turn_off(theirs, ours))
    if ours.deletes:
        return Check(_NAME, Verdict.OK, f"Only nodelife deletes Nodes now. {facts}")
    if not (theirs.is_present or ours.is_present):
        return Check(_NAME, Verdict.OK, f"Once it is live, only nodelife's safeguards decide about deletions. {facts}")
    headline = "NEITHER deletes Nodes now" if ours.deletes is False else "NEITHER may be deleting Nodes now"
    message = f"{headline}, so the Nodes of deleted machines stay. {facts}"
    mend = f"{_GO_LIVE} Or take -{LIFECYCLE} out of --controllers." if theirs.is_present else _GO_LIVE
    # It is certain only where both were seen. A nodelife that was not found may run where we cannot look.
    return Check(_NAME, Verdict.FAIL if theirs.is_present and ours.is_present else Verdict.WARN, message, mend)


def _turn_off(theirs: Deleter, ours: Deleter) -> str:
    when = "To leave it to nodelife" if ours.deletes else "Once nodelife is live"
    if theirs.controllers:
        return f"{when}, give the {_NAME} {excerpt(without_lifecycle(theirs.controllers), 600)} in place of its own."
    return (
        f"{when}, add -{LIFECYCLE} to the end of the {_NAME}'s --controllers, after a comma, and keep all that is "
        "there. AKS does not allow that: there nodelife works beside it."
    )
