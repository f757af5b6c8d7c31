"""Compiles the Go library and the command into the package, and tags the wheel."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Ubuntu's gcc binds all symbols of a position-independent command at its start, when those of NVML are not there yet.
PROGRAMS = {"libpenstock.so": ("c-shared", "./python/libpenstock"), "penstock": ("exe", "./cmd/penstock")}


class GoBuild(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        module, native = Path(self.root).parent, Path(self.root, "src/penstock/native")
        if sys.platform != "linux" or platform.libc_ver()[0] != "glibc":
            sys.exit("penstock: the Python package needs Linux with glibc")
        if not (module / "go.mod").exists():
            sys.exit("penstock: build from a whole checkout, whose Go code is outside this folder: pip wheel ./python")
        if not shutil.which("go"):
            sys.exit("penstock: building needs Go 1.26 and a C compiler, and go is not on PATH. A wheel needs neither")
        for name, (mode, package) in PROGRAMS.items():
            flags = [f"-buildmode={mode}", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", str(native / name)]
            subprocess.run(["go", "build", *flags, package], cwd=module, env=os.environ | {"CGO_ENABLED": "1"}, check=True)
        (native / "libpenstock.h").unlink(missing_ok=True)

        glibc = max(glibc_needed(native / name) for name in PROGRAMS)
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-manylinux_2_{glibc}_{platform.machine()}"


def glibc_needed(program: Path) -> int:
    """Returns the minor version of the newest glibc symbol that a program uses, and at least that of manylinux2014."""
    return max([17, *map(int, re.findall(rb"\0GLIBC_2\.(\d+)", program.read_bytes()))])
