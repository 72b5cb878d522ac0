import json

import pytest

from nodelife import Instances
from nodelife.sandbox.world import azure_json


@pytest.fixture
def connect(azure, tmp_path):
    """Builds the API from the sandbox's azure.json with the given keys changed. None removes a key."""

    def connect(**changes):
        path = tmp_path / "azure.json"
        path.write_text(
            json.dumps({key: value for key, value in (azure_json(azure) | changes).items() if value is not None})
        )
        return Instances.from_cloud_config(path)

    return connect


@pytest.fixture
def machine(azure):
    return azure.cloud.scale_set("pool", 1)[0]
