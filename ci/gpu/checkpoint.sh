#!/usr/bin/env bash
# Checkpoints go from PyTorch's GPU tensors to Penstock's and back, under torchrun.
set -euo pipefail

status=0
# The processors of GPU hosts have the vectors for which the CRC has code of its own.
go test -vet=off -count=1 -v -bench . -benchtime 0.2s ./internal/core/crc || status=1
bash ci/recut/exchange.sh python3 cuda || status=1
exit "$status"
