"""Fills tensors that already exist."""

import sys
from collections.abc import Mapping
from typing import NamedTuple

import torch

from penstock import _reader, _sharing, _tensors
from penstock._source import Box, Entry, Source


class Mismatches(NamedTuple):
    """The names that only the model has, and those that only its files have."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class Target(NamedTuple):
    """Plain memory, and the stored tensor or the box of one that goes there."""

    entry: Entry
    tensor: torch.Tensor
    box: Box | None


def load_into(tensors: Mapping[str, torch.Tensor], source: Source, strict: bool) -> Mismatches:
    local = {name: _local_part(name, tensor) for name, tensor in tensors.items()}
    problems = [
        f"tensor {name!r} is stored with the shape {list(entry.shape)}, and has {list(tensors[name].shape)}"
        for name, entry in source.entries.items()
        if name in tensors and not torch.nn.parameter.is_lazy(tensors[name]) and tensors[name].shape != entry.shape
    ]
    targets = {name: Target(entry, *local[name]) for name, entry in source.entries.items() if name in local}
    problems += [problem for target in targets.values() if (problem := obstacle(target))]

    missing, later, order = set(tensors) - set(targets), [], {name: i for i, name in enumerate(tensors)}
    for names in _sharing.overlapping({name: tensor for name, (tensor, _) in local.items()}):
        loaded: list[torch.Tensor] = []
        for name in sorted(names, key=lambda name: (name in missing, -order[name])):  # in load_state_dict, the last wins
            if any(_sharing.covers(other, local[name][0]) for other in loaded):  # a tied weight is read once
                missing.discard(name)
                targets.pop(name, None)
            elif name in targets:
                later += [targets.pop(name)] if loaded else []
                loaded.append(local[name][0])
    found = Mismatches(sorted(missing), sorted(set(source.entries) - set(tensors)))
    if strict:
        problems += [f"{kind} keys: {names}" for kind, names in zip(("missing", "unexpected"), found, strict=True) if names]
    if problems:
        raise ValueError("the tensors do not match the stored model, and none was written:\n  " + "\n  ".join(problems))

    fill(list(targets.values()), at_once=source.remote)
    for target in later:  # reads into overlapping memory cannot run together
        fill([target], at_once=source.remote)
    return found


def refuse_copies(state: Mapping[str, torch.Tensor], again: Mapping[str, torch.Tensor]) -> None:
    """Takes two results of a module's state_dict. A tensor that lies elsewhere in the second is not the module's own memory."""
    for name, tensor in state.items():
        first, second = _local_part(name, tensor)[0], _local_part(name, again[name])[0]
        if not _tensors.defect(first) and first.numel() and first.data_ptr() != second.data_ptr():
            raise ValueError(
                f"the module's state_dict has only a copy of tensor {name!r}, as under FSDP1 or after a hook, so filling that "
                "would change nothing. Use load_model"
            )


def obstacle(target: Target) -> str | None:
    """Says why a target cannot be filled, or returns None if it can."""
    entry, tensor = target.entry, target.tensor
    if defect := _tensors.defect(tensor):
        return f"tensor {entry.name!r} {defect}"
    if entry.packed and tensor.dtype != entry.dtype:
        return f"tensor {entry.name!r} is stored as {entry.stored_dtype}, which only a tensor of {entry.dtype} can hold"
    if entry.dtype.is_complex and not tensor.dtype.is_complex:
        return f"tensor {entry.name!r} is stored as complex numbers, which {tensor.dtype} cannot hold"
    if not tensor.is_contiguous() and any(n > 1 and not stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True)):
        return f"tensor {entry.name!r} is expanded, so its elements share memory"
    return None if _tensors.writable(tensor) else f"tensor {entry.name!r} lies in memory that is read-only"


def fill(targets: list[Target], at_once: bool) -> None:
    """Takes targets that have no obstacle, and do not overlap."""
    targets = [target for target in targets if target.tensor.numel()]
    tensors = [target.tensor for target in targets]
    _tensors.wait_for_kernels(tensors)
    # So that autograd refuses a backward pass that needs the old values.
    torch.autograd.graph.increment_version([tensor for tensor in tensors if not tensor.is_inference()])
    with _reader.Reader(sum(tensor.nbytes for tensor in tensors), at_once=at_once) as reader:
        for ticket in [reader.add_into(*target) for target in targets]:
            reader.take(ticket)


def _local_part(name: str, tensor: torch.Tensor) -> tuple[torch.Tensor, Box | None]:
    """Returns this rank's part of a DTensor, and where that lies. Any other tensor is its own part."""
    distributed = sys.modules.get("torch.distributed.tensor")  # which is slow to import, and has been if there is a DTensor
    if distributed is None or not isinstance(tensor, distributed.DTensor):
        return tensor, None
    if any(placement.is_partial() for placement in tensor.placements):
        raise ValueError(f"tensor {name!r} is a partial sum, which has no stored value. Redistribute it first")
    with torch.no_grad():
        local = tensor.to_local()
    if not local.numel():  # this rank is outside the mesh, or past the end
        return local, None
    chunks = tensor.__create_chunk_list__()
    if len(chunks) != 1 or chunks[0].sizes != local.shape:
        raise ValueError(f"tensor {name!r} has the placements {tensor.placements}, by which this rank's part is not one box")
    return local, Box(tuple(chunks[0].offsets), tuple(chunks[0].sizes))
