"""Storage for torch.distributed.checkpoint, in Penstock's checkpoint format, on a disk or in S3.

dcp.async_save(state, storage_writer=penstock.dcp.Writer("runs/llama", step=300, keep=3))
dcp.load(state, storage_reader=penstock.dcp.Reader("runs/llama"))
"""

from penstock.dcp._reader import Reader
from penstock.dcp._writer import Writer, close

__all__ = ["Reader", "Writer", "close"]
