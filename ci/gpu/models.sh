#!/usr/bin/env bash
# Penstock and the Python libraries read each other's models, through GPU memory.
# The safetensors files in the folder $PENSTOCK_TEST_SAFETENSORS are compared too, if it is set.
set -euo pipefail

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

go build -o "$scratch/" ./cmd/penstock ./ci/resave
HF_HUB_OFFLINE=1 HF_HUB_DISABLE_PROGRESS_BARS=1 python3 -u ci/gpu/models.py "$scratch"
