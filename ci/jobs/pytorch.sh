#!/usr/bin/env bash
# PyTorch and Penstock load each other's checkpoints, with different numbers of ranks.
set -euo pipefail

bash ci/recut/exchange.sh "$PENSTOCK_TEST_PREFIXES/pytorch/bin/python" cpu

# Penstock reads PyTorch's own files.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
go build -o "$work/" ./cmd/penstock
"$PENSTOCK_TEST_PREFIXES/pytorch/bin/python" -B ci/torchfiles/check.py "$work/penstock" host
