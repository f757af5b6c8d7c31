#!/usr/bin/env bash
# The binary in the archive that `mage dist` makes passes its self-test on the GPU, and on the host without it.
set -euo pipefail
source ci/expect.sh

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
arch=$(go env GOARCH)
go tool mage dist -arch="$arch"
unpack_dist "$work" "$arch"
cd "$work"

./penstock selftest | tee gpu.txt
expect '^Self-test passed on GPU' "$(<gpu.txt)"
CUDA_VISIBLE_DEVICES='' ./penstock selftest | tee host.txt
expect '^Self-test passed on host' "$(<host.txt)"
