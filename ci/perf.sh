#!/usr/bin/env bash
# The benchmark behind docs/performance.md. For its flags: bash ci/perf.sh -h
# PENSTOCK_PERF names a binary of ci/perf to use instead of building one.
# The build is a plain one. For the io_uring rows, set GOFLAGS=-tags=uring.
# PENSTOCK_FIO, PENSTOCK_GDSIO and PENSTOCK_PYTHON name peers that are not on PATH.
set -euo pipefail

[[ -z ${PENSTOCK_PERF:-} ]] || exec "$PENSTOCK_PERF" "$@"

root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
go -C "$root" build -o "$scratch/perf" ./ci/perf
"$scratch/perf" "$@"
