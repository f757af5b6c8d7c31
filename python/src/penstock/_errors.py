"""The exceptions that the library's errors become."""

from typing import TYPE_CHECKING, TypedDict

if TYPE_CHECKING:

    class SafetensorError(Exception): ...

else:
    try:
        # The very class, so that a program's `except SafetensorError` keeps working.
        from safetensors import SafetensorError
    except ImportError:

        class SafetensorError(Exception):
            """A model's file is wrong, or lacks what was asked for."""


class FormatError(SafetensorError):
    """A file is not a valid model: it is cut short, of another kind, or at odds with its index."""


class ChecksumError(FormatError):
    """Bytes differ from the checksum that was stored with them."""


class Failure(TypedDict):
    kind: str
    errno: int
    message: str


_KINDS: dict[str, type[Exception]] = {
    "checksum": ChecksumError,
    "format": FormatError,
    "memory": MemoryError,
    "unsupported": NotImplementedError,
    "value": ValueError,
}


def exception(failure: Failure) -> Exception:
    if failure["kind"] == "os":
        return OSError(failure["errno"], failure["message"])  # which picks the subclass, such as FileNotFoundError
    return _KINDS[failure["kind"]](failure["message"])
