import json
import random

import pytest

from nodelife import Instances
from nodelife.azure.compute import Compute
from nodelife.azure.config.identity import choose_identity
from nodelife.azure.config.settings import parse_config
from nodelife.azure.http.connection import Connection
from nodelife.azure.http.requester import Requester
from nodelife.sandbox.arm import Arm
from nodelife.sandbox.world import azure_json


@pytest.fixture
def connect(azure, tmp_path):
    """Builds the API from the sandbox's azure.json with the given keys changed. None removes a key."""

    def connect(**changes):
        keys = {key: value for key, value in (azure_json(azure) | changes).items() if value is not None}
        (path := tmp_path / "azure.json").write_text(json.dumps(keys))
        return Instances.from_cloud_config(path)

    return connect


@pytest.fixture
def machine(azure):
    return azure.cloud.scale_set("pool", 1)[0]


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock(azure):
    """The time of both the simulated Azure and the clients. It stands still until a test moves it."""
    clock = Clock()
    azure.arm = Arm(azure.cloud, azure.url, clock)
    return clock


@pytest.fixture
def client(azure, clock):
    """Builds a Compute, with a limiter of its own, on the real SDK."""

    def client(**changes):
        config = parse_config(json.dumps(azure_json(azure) | changes).encode(), "azure.json", {})
        connection = Connection(config, choose_identity(config, b""))
        return Compute(Requester(lambda: connection, clock, random.Random(1)))

    return client


@pytest.fixture
def compute(client):
    return client()
