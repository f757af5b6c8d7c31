"""Runs a training script with Penstock's ops installed."""

import os
import runpy
import sys

from penstock.deepspeed import install


def main() -> None:
    arguments = sys.argv[1:]
    # DeepSpeed's launcher puts --local_rank=N before the arguments that it was given.
    first = 1 if arguments and arguments[0].startswith("--local_rank=") else 0
    if len(arguments) == first or arguments[first].startswith("-"):
        sys.exit("usage: python -m penstock.deepspeed SCRIPT [ARGUMENT...]")
    script = arguments.pop(first)
    sys.argv = [script, *arguments]
    sys.path[0] = os.path.dirname(os.path.abspath(script))
    install()
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
