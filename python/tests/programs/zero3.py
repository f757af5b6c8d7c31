"""A DeepSpeed script that knows nothing of Penstock. It trains with and without NVMe offload, and saves with FastPersist."""

import os
import sys
from pathlib import Path

import deepspeed
import torch
from deepspeed.accelerator import get_accelerator
from deepspeed.io import FastFileWriter, FastFileWriterConfig
from deepspeed.ops.op_builder import AsyncIOBuilder

assert sys.argv[1] == "--local_rank=0"
folder = Path(sys.argv[2])
os.environ.update(RANK="0", LOCAL_RANK="0", WORLD_SIZE="1", MASTER_ADDR="127.0.0.1", MASTER_PORT="0", GLOO_SOCKET_IFNAME="lo")
os.environ.update(NCCL_SOCKET_IFNAME="lo")
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # one rank does not need it, and it takes long to compile
backend = get_accelerator().communication_backend_name()
torch.distributed.init_process_group(backend, init_method=f"file://{folder}/meeting", rank=0, world_size=1)


def train(zero, aio):
    torch.manual_seed(0)
    config = {"train_micro_batch_size_per_gpu": 4, "zero_force_ds_cpu_optimizer": False, "zero_allow_untested_optimizer": True}
    config |= {
        "zero_optimization": {"stage": 3, "stage3_param_persistence_threshold": 0, "sub_group_size": 500_000} | zero,
        "aio": aio,
    }
    config["zero_optimization"] |= {
        "reduce_bucket_size": 2_000_000,
        "stage3_max_live_parameters": 0,
        "stage3_max_reuse_distance": 0,
    }
    with deepspeed.zero.Init(config_dict_or_path=config):
        model = torch.nn.Sequential(*(torch.nn.Linear(600, 600) for _ in range(3)))
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.001, foreach=False)
    engine = deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]
    losses, inputs = [], torch.randn(4, 600).to(engine.device)
    for _ in range(5):
        loss = engine(inputs).square().mean()
        engine.backward(loss)
        engine.step()
        losses.append(loss.item())
    return losses


# The optimizer runs on the host in both, as its rounding differs on a GPU.
want = train({"offload_optimizer": {"device": "cpu"}} if torch.cuda.is_available() else {}, {})
for use_gds in (False, True)[: 1 + torch.cuda.is_available()]:
    nvme = {"device": "nvme", "nvme_path": str(swap := folder / f"swap-{use_gds}")}
    got = train(
        {"offload_param": nvme | {"buffer_size": 400_000, "max_in_cpu": 0}, "offload_optimizer": nvme}, {"use_gds": use_gds}
    )
    assert got == want and want[-1] < want[0], (got, want)
    assert sum(file.stat().st_size for file in swap.rglob("*.swp")) > 3 * 3 * 600 * 600 * 4

handle, state = AsyncIOBuilder().load().aio_handle(), {"w": torch.randn(777, 999), "step": 3}
buffer = handle.new_cpu_locked_tensor(1 << 20, torch.empty(0, dtype=torch.uint8))
for zipped in (False, True):
    writer = FastFileWriter(str(path := folder / f"fast-{zipped}.pt"), FastFileWriterConfig(handle, buffer))
    torch.save(state, writer, _use_new_zipfile_serialization=zipped)
    writer.close()
    torch.testing.assert_close(torch.load(path), state, rtol=0, atol=0)
print("passed")
