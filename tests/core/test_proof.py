"""Forged proofs. Each differs from a sound one in one respect, and `decide` must refuse it by itself."""

from dataclasses import replace

import pytest

from nodelife.core.evidence import Proven, Suspected
from nodelife.core.model.ids import parse_provider_id
from nodelife.core.proof import Lasting, Witnessed
from tests.core.states import ID, LIST, OTHER, gone, next_step, read, witness

SOUND = Witnessed(gone(10, LIST, 200), witness(2), gone(1.5), witness(1))
FAR = parse_provider_id(OTHER.resource_id.replace("subscriptions/s", "subscriptions/far"))
MINUTES = tuple(gone(ago) for ago in range(601, 0, -60))


def step_on(proof):
    return next_step(evidence=Proven(proof, Suspected(proof.first, proof.first)))[1]


@pytest.mark.parametrize(
    "proof",
    [
        SOUND,
        replace(SOUND, first=gone(10)),
        replace(SOUND, second=gone(1.5, ID.scope.resource_id)),
        replace(SOUND, second=gone(1.5, ID.resource_id.upper())),
        Lasting(gone(700), MINUTES),
    ],
)
def test_a_sound_proof_begins_a_release(proof):
    assert step_on(proof) == "cordon"


FORGED = {
    "the first look failed": replace(SOUND, first=gone(10, LIST, 500)),
    "the first look was of another list": replace(SOUND, first=gone(10, FAR.scope.list_id, 200)),
    "the first look was of another machine": replace(SOUND, first=gone(10, OTHER.resource_id)),
    "the first look found the machine": replace(SOUND, first=gone(10, status=200)),
    "the first look came before the silence": replace(SOUND, first=gone(10_001, LIST, 200)),
    "the second look came too soon": replace(SOUND, first=gone(6.4, LIST, 200)),
    "the second look was a list": replace(SOUND, second=gone(1.5, LIST)),
    "the second look was of another machine": replace(SOUND, second=gone(1.5, OTHER.resource_id)),
    "the second look was a 500": replace(SOUND, second=gone(1.5, status=500)),
    "the 404 was about the subscription": replace(SOUND, second=gone(1.5, code="SubscriptionNotFound")),
    "the witness was denied before": replace(SOUND, before=witness(2, status=404)),
    "the witness was denied after": replace(SOUND, after=witness(1, status=404)),
    "another witness stepped in": replace(SOUND, after=witness(1, replace(OTHER, name="7"))),
    "the witness has the same ID": replace(SOUND, before=witness(2, ID), after=witness(1, ID)),
    "the witness is in another subscription": replace(SOUND, before=witness(2, FAR), after=witness(1, FAR)),
    "the witness's read was of something else": replace(SOUND, after=replace(witness(1), read=read(1, LIST))),
    "both witness reads came before": replace(SOUND, after=witness(1.7)),
    "both witness reads came after": replace(SOUND, before=witness(1.2)),
    "the first witness read was too early": replace(SOUND, before=witness(3.6)),
    "the second witness read was too late": Witnessed(gone(20), witness(8), gone(7), witness(1.9)),
    "it is over two minutes old": Witnessed(gone(200), witness(122), gone(121), witness(120.5)),
    "the absence is too short": Lasting(gone(700), MINUTES[1:]),
    "the absence has a gap": Lasting(gone(700), MINUTES[:3] + MINUTES[5:]),
    "the absence has a failed look": Lasting(gone(700), (*MINUTES[:3], gone(421, status=500), *MINUTES[4:])),
}


@pytest.mark.parametrize("proof", FORGED.values(), ids=list(FORGED))
def test_a_proof_is_made_again_if(proof):
    assert step_on(proof) == "ask"
