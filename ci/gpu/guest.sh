#!/usr/bin/env bash
# PyTorch captures and replays graphs beside each kind of call, and forks a DataLoader during transfers.
# Needs root, so that cuFile accepts the disk.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
go build -buildmode=c-shared -o "$scratch/guest.so" ./ci/gpu/guest
bash ci/gpu/with_udev.sh python3 -B ci/gpu/guest/check.py "$scratch/guest.so" "$PENSTOCK_GPU_LOGS"
