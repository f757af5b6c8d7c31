"""Loads model weights at the speed of the GPU's link or the disk.

penstock.torch has the functions of safetensors.torch, and penstock.transformers has from_pretrained. Importing any of
them starts no threads: the native library is loaded by the first call.
"""

from typing import TYPE_CHECKING, Any

from penstock._command import check
from penstock._errors import ChecksumError, FormatError, SafetensorError

if TYPE_CHECKING:
    from penstock._safe_open import safe_open

__all__ = ["ChecksumError", "FormatError", "SafetensorError", "check", "safe_open"]


def __getattr__(name: str) -> Any:
    if name == "safe_open":  # on demand, as it imports torch
        from penstock._safe_open import safe_open

        return safe_open
    raise AttributeError(f"module 'penstock' has no attribute {name!r}")
