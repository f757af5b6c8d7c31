import os
import shutil
import socket
import subprocess
import time
import urllib.request

import pytest
import torch
from support import lacks

# No test may reach a default endpoint or a metadata address. Those that need a server start one on loopback.
os.environ.update(
    HF_ENDPOINT="http://127.0.0.1:9",
    HF_HUB_DISABLE_TELEMETRY="1",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_ACCESS_KEY_ID="test",
    AWS_SECRET_ACCESS_KEY="test",
    AWS_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    GLOO_SOCKET_IFNAME="lo",
    OMP_NUM_THREADS="1",
)


@pytest.fixture
def gpu():
    if not torch.cuda.is_available():
        lacks("gpu")
    return torch.device("cuda", 0)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "cuda" else torch.device("cpu")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """The address of an empty bucket of a MinIO on loopback."""
    program = shutil.which("minio") or shutil.which("minio", path=os.environ.get("PENSTOCK_TEST_PREFIXES", "") + "/minio/bin")
    if not program:
        lacks("minio")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    (tmp_path / "minio/bucket").mkdir(parents=True)
    settings = {"MINIO_ROOT_USER": "test", "MINIO_ROOT_PASSWORD": "test-secret", "MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test-secret")
    command = [program, "--config-dir", tmp_path / "minio-config", "server", "--quiet", "--address", address, tmp_path / "minio"]
    with subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                try:
                    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/minio/health/cluster")
                    break
                except OSError:
                    time.sleep(0.1)
            yield "s3://bucket"
        finally:
            server.kill()
