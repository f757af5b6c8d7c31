"""The penstock command, which the package carries as a program of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any, NoReturn

COMMAND = Path(__file__).parent / "native" / "penstock"


def main() -> NoReturn:
    os.execv(COMMAND, ["penstock", *sys.argv[1:]])


def check(directory: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """Returns the report of `penstock check --json`: what this machine can run, and what to do about the rest.

    With a directory, it also examines that storage with a real read. The checks run in another process, so a driver that
    crashes cannot harm this one.
    """
    flags = [] if directory is None else [f"--dir={os.fspath(directory)}"]
    done = subprocess.run([COMMAND, "check", "--json", *flags], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if not done.stdout:
        raise RuntimeError(done.stderr.decode(errors="replace").strip() or f"penstock check ended with status {done.returncode}")
    report: dict[str, Any] = json.loads(done.stdout)
    return report
