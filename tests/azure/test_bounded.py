"""Every answer, a token's too, has a deadline and a limit on its size."""

import gzip
import json
import tracemalloc
from dataclasses import replace

import pytest

from nodelife import UnknownInstanceState
from nodelife.azure.http import bounded
from nodelife.sandbox import faults
from nodelife.sandbox.exchange import Response
from nodelife.sandbox.login import MANAGED_IDENTITY_PATH

MIB = 2**20
SIGN_IN_STEPS = {
    "the cloud's description": ("/metadata/endpoints", {}),
    "a secret's token": ("/oauth2/v2.0/token", {}),
    "a managed identity's token": (MANAGED_IDENTITY_PATH, {"useManagedIdentityExtension": True}),
}
DISTORTIONS = {
    "timed out": lambda response: replace(response, drip=0.2),
    "larger than 16 MiB": lambda response: compressed(b" " * 17 * MIB),
}


@pytest.fixture
def short_deadline(monkeypatch):
    for module in ("http.bounded", "config.clouds"):
        monkeypatch.setattr(f"nodelife.azure.{module}.TIMEOUTS", (5, 2))


def compressed(content):
    return Response(200, gzip.compress(content, 1), {"Content-Encoding": "gzip"})


@pytest.mark.parametrize("from_byte", [0, -200], ids=["headers", "body"])
def test_an_answer_that_drips_runs_into_the_deadline(azure, connect, machine, short_deadline, from_byte):
    azure.arm.fault = faults.dripping(azure.arm, 0.2, from_byte)

    with pytest.raises(UnknownInstanceState, match=r"No reply from .*: timed out"):
        connect().instance_exists_by_provider_id(machine.provider_id)


def test_an_answer_that_drips_and_ends_in_time_is_read(azure, connect, machine):
    azure.arm.fault = faults.dripping(azure.arm, 0.02, -10)

    assert connect().instance_exists_by_provider_id(machine.provider_id)


@pytest.mark.parametrize("step", SIGN_IN_STEPS)
@pytest.mark.parametrize("complaint", DISTORTIONS)
def test_a_sign_in_that_drips_or_is_huge_is_refused(azure, connect, machine, short_deadline, step, complaint):
    (path, keys), distort, truth = SIGN_IN_STEPS[step], DISTORTIONS[complaint], azure.login.answer
    azure.login.answer = lambda request: distort(truth(request)) if request.path.endswith(path) else truth(request)

    with pytest.raises(UnknownInstanceState, match=complaint):
        connect(**keys).instance_exists_by_provider_id(machine.provider_id)


HUGE = {
    "announced": lambda: Response(200, b"{", {"Content-Length": str(150 * MIB)}),
    "compressed": lambda: compressed(b" " * 150 * MIB),
    "an error": lambda: replace(compressed(b" " * 150 * MIB), status=500),
}


@pytest.mark.parametrize("response", HUGE.values(), ids=list(HUGE))
def test_a_huge_answer_is_refused_without_being_held_in_memory(azure, connect, machine, response):
    azure.arm.fault, instances = faults.always(response()), connect()
    tracemalloc.start()
    try:
        with pytest.raises(UnknownInstanceState, match="larger than 16 MiB"):
            instances.instance_exists_by_provider_id(machine.provider_id)
        assert tracemalloc.get_traced_memory()[1] < 30 * MIB
    finally:
        tracemalloc.stop()


def test_a_compressed_answer_at_the_limit_is_read(azure, connect, machine):
    azure.arm.fault = lambda request: compressed(
        json.dumps(azure.arm.truth(request).body).encode().ljust(bounded.LARGEST_ANSWER)
    )

    assert connect().instance_exists_by_provider_id(machine.provider_id)
