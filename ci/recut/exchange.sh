#!/usr/bin/env bash
# Three ranks of PyTorch save, other numbers of Penstock's load and save again, and PyTorch loads that.
# Usage: bash ci/recut/exchange.sh PYTHON cpu|cuda
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
go build -o "$work/" ./ci/recut ./cmd/penstock
port=$("$1" -c 'import socket; s = socket.create_server(("127.0.0.1", 0)); print(s.getsockname()[1])')
# This is torchrun, whose script not every installation puts on the PATH.
GLOO_SOCKET_IFNAME=lo OMP_NUM_THREADS=1 "$1" -B -m torch.distributed.run --master-addr 127.0.0.1 --master-port "$port" \
  --nproc-per-node 3 ci/recut/exchange.py "$2" "$work"
