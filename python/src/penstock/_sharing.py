"""Tensors that share memory, as tied weights do."""

from collections import defaultdict
from collections.abc import Mapping

import torch

from penstock import _tensors


def overlapping(tensors: Mapping[str, torch.Tensor]) -> list[list[str]]:
    """Returns the sets of two or more names whose bytes overlap, each sorted. Disjoint views of one buffer are in none."""
    by_device: dict[torch.device, list[tuple[int, int, str]]] = defaultdict(list)
    for name, tensor in tensors.items():
        if _tensors.defect(tensor) is None and tensor.numel():
            start = tensor.data_ptr()
            by_device[tensor.device].append((start, start + _tensors.span(tensor), name))
    groups: list[list[str]] = []
    for extents in by_device.values():
        reached = 0
        for start, end, name in sorted(extents):
            if start >= reached:
                groups.append([])
            groups[-1].append(name)
            reached = max(reached, end)
    return [sorted(names) for names in groups if len(names) > 1]


def covers(whole: torch.Tensor, part: torch.Tensor) -> bool:
    """Whether writing every element of `whole` writes every element of `part`."""
    start, part_start = whole.data_ptr(), part.data_ptr()
    if (start, whole.dtype, whole.shape, whole.stride()) == (part_start, part.dtype, part.shape, part.stride()):
        return True
    dense = _tensors.span(whole) == whole.nbytes
    return dense and start <= part_start and part_start + _tensors.span(part) <= start + whole.nbytes


def duplicates(tensors: Mapping[str, torch.Tensor], preferred: Mapping[str, object]) -> dict[str, str]:
    """Returns the names that need not be stored, each with the name that holds its bytes: a preferred one, if there is one."""
    dropped: dict[str, str] = {}
    for names in overlapping(tensors):
        whole = [name for name in names if all(covers(tensors[name], tensors[other]) for other in names)]
        if not whole:
            raise RuntimeError(
                f"the tensors {names} share memory, and none of them covers the others, so no single one can be saved for all. "
                "Save clones of them"
            )
        kept = min(whole, key=lambda name: name not in preferred)
        dropped |= {name: kept for name in names if name != kept}
    return dropped
