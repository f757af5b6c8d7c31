"""Trains a small transformer under FSDP2, saves in the background, and resumes on any number of ranks that divides 12.

torchrun --standalone --nproc-per-node 4 train.py runs/small 100
"""

import os
import sys
from concurrent.futures import Future

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import penstock.dcp

BATCH, WORDS, WIDTH, SAVE_EVERY = 12, 50, 32, 2


def main(run: str, last_step: int) -> None:
    on_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if on_gpus else torch.device("cpu")
    dist.init_process_group("cpu:gloo,cuda:nccl" if on_gpus else "gloo")
    mesh = init_device_mesh(device.type, (dist.get_world_size(),))
    saves = dist.new_group(backend="gloo")  # a background save must not share a group with the training

    torch.manual_seed(0)
    layers = [nn.TransformerEncoderLayer(WIDTH, 4, 2 * WIDTH, dropout=0, batch_first=True) for _ in range(2)]
    model = nn.Sequential(nn.Embedding(WORDS, WIDTH), *layers, nn.Linear(WIDTH, WORDS)).to(device)
    for module in (*layers, model):
        fully_shard(module, mesh=mesh)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    def state() -> dict[str, object]:
        return dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True))

    try:
        reader = penstock.dcp.Reader(run)
    except FileNotFoundError:  # the run has no checkpoint yet
        done = 0
    else:
        saved, done = state(), reader.step
        dcp.load(saved, storage_reader=reader)
        set_state_dict(model, optimizer, model_state_dict=saved["model"], optim_state_dict=saved["optimizer"])

    saving: Future[object] | None = None
    for step in range(done + 1, last_step + 1):
        batch = torch.randint(WORDS, (BATCH, 8), generator=torch.Generator().manual_seed(step))
        words = batch.chunk(dist.get_world_size())[dist.get_rank()].to(device)
        loss = nn.functional.cross_entropy(model(words).flatten(0, 1), words.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        dist.all_reduce(total := loss.detach())
        if dist.get_rank() == 0:
            print(f"step {step} loss {total / dist.get_world_size():.6f}", flush=True)
        if step % SAVE_EVERY == 0:
            if saving:
                saving.result()  # raises on every rank if any has failed
            saving = dcp.async_save(state(), storage_writer=penstock.dcp.Writer(run, step, keep=3), process_group=saves)
    if saving:
        saving.result()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
