#!/usr/bin/env bash
# The speed targets. Arguments are the benchmark's flags.
set -euo pipefail

perf=(bash ci/perf.sh -json "$PENSTOCK_GPU_LOGS/perf.json")
if bash ci/gpu/with_udev.sh true >/dev/null; then
  # /run is then a private tmpfs of half the memory, while /dev/shm may be too small for a model.
  exec bash ci/gpu/with_udev.sh "${perf[@]}" -tmpfs /run "$@"
fi
echo "no private udev record could be made, so cuFile may refuse the file" >&2
exec "${perf[@]}" "$@"
