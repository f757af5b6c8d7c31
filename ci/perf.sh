#!/usr/bin/env bash
# The benchmark behind docs/performance.md. For its flags: bash ci/perf.sh -h
# PENSTOCK_PERF names a binary of ci/perf to use instead of building one, and PENSTOCK_PERF_LIBRARY then
# the library of examples/pytorch.
# PENSTOCK_FIO, PENSTOCK_GDSIO and PENSTOCK_PYTHON name peers that are not on PATH.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
export PYTHONPATH=$root/examples/pytorch${PYTHONPATH:+:$PYTHONPATH} PYTHONDONTWRITEBYTECODE=1
[[ -z ${PENSTOCK_PERF:-} ]] || exec "$PENSTOCK_PERF" "$@"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export PENSTOCK_PERF_LIBRARY=$scratch/library.so
go -C "$root" build -o "$scratch/perf" ./ci/perf
go -C "$root" build -buildmode=c-shared -o "$PENSTOCK_PERF_LIBRARY" ./examples/pytorch
"$scratch/perf" "$@"
