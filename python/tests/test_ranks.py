"""Jobs of several processes."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def torchrun(ranks, program, *arguments):
    options = [
        "--nnodes=1",
        f"--nproc-per-node={ranks}",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
    ]
    command = [sys.executable, "-m", "torch.distributed.run", *options, HERE / "programs" / program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def test_sharded_tensors(tmp_path, device):
    done = subprocess.run(
        [sys.executable, HERE / "programs/sharded.py", tmp_path, device.type], capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0 and done.stdout.count("passed") == 4, done.stdout + done.stderr


@pytest.mark.parametrize("place", ["tmp_path", "bucket"])
def test_a_job_that_is_killed_during_a_save_resumes_on_fewer_ranks(request, tmp_path, place):
    run = f"{request.getfixturevalue(place)}/run"
    killed = torchrun(4, "watched_training.py", run, tmp_path)
    assert killed.returncode != 0 and "dies in step 6" in killed.stdout, killed.stdout + killed.stderr
    resumed = torchrun(3, "watched_training.py", run, tmp_path)
    assert resumed.returncode == 0 and "equals step 4" in resumed.stdout, resumed.stdout + resumed.stderr
    before, after = ({int(n): float(x) for n, x in re.findall(r"step (\d+) loss (\S+)", job.stdout)} for job in (killed, resumed))
    assert list(after) == [5, 6, 7, 8] and after[8] < before[1]
    assert [after[5], after[6]] == pytest.approx([before[5], before[6]], rel=1e-4)
