#!/usr/bin/env bash
# PyTorch and Penstock load each other's checkpoints, with different numbers of ranks.
set -euo pipefail

bash ci/recut/exchange.sh "$PENSTOCK_TEST_PREFIXES/pytorch/bin/python" cpu
