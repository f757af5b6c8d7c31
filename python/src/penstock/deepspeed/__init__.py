"""DeepSpeed's async_io and gds ops, with nothing to compile.

Call `install()` before DeepSpeed is initialized, or start an unchanged script with `python -m penstock.deepspeed SCRIPT`.
"""

import importlib
import importlib.util
from types import ModuleType

from penstock.deepspeed import ops

__all__ = ["install"]


def install() -> None:
    """Has AsyncIOBuilder().load() and GDSBuilder().load() return Penstock's ops. Calling it again does nothing more."""
    builders = importlib.import_module("deepspeed.ops.op_builder")
    compatible = importlib.import_module("deepspeed.ops").__compatible_ops__

    def load(_self: object, verbose: bool = False) -> ModuleType:
        return ops

    def is_compatible(_self: object, verbose: bool = False) -> bool:
        return True

    # The pin_memory op shares its record of locked tensors with async_io, so it is replaced too.
    for name, op in (("AsyncIOBuilder", "async_io"), ("GDSBuilder", "gds"), ("PinMemoryBuilder", "pin_memory")):
        builder = getattr(builders, name, None)
        # Where the accelerator lacks an op, as the CPU lacks gds, its builder is one class that stands for all such ops.
        if builder is not None and getattr(builder, "NAME", None) == op:
            builder.load, builder.is_compatible = load, is_compatible
            compatible[op] = True

    # FastPersist's writer would compile a third op, for one small function.
    if importlib.util.find_spec("deepspeed.io"):
        vars(importlib.import_module("deepspeed.io.fast_file_writer"))["UtilsBuilder"] = type("UtilsBuilder", (), {"load": load})
