import os

import pytest
import torch

# No test may reach a default endpoint or a metadata address. Those that need a server start one on loopback.
os.environ.update(
    HF_ENDPOINT="http://127.0.0.1:9",
    HF_HUB_DISABLE_TELEMETRY="1",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
)


@pytest.fixture
def gpu():
    """Skips without a GPU, unless PENSTOCK_REQUIRE names gpu."""
    if not torch.cuda.is_available():
        lacks = pytest.fail if "gpu" in os.environ.get("PENSTOCK_REQUIRE", "").split(",") else pytest.skip
        lacks("needs a GPU")
    return torch.device("cuda", 0)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else torch.device("cpu")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"
