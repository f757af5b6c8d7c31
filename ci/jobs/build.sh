#!/usr/bin/env bash
# The README's first command, on a machine without CUDA, and what its binary says once it meets a driver.
set -euo pipefail
source ci/expect.sh

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
go tool mage build | tee "$work/log"
expect 'use a GPU.*DS_SKIP_CUDA_CHECK=1' "$(tail -n 1 "$work/log")"

compile_double "$work/double.so"
for command in selftest 'selftest --thorough' 'load go.mod'; do
  read -ra words <<<"$command"
  if output=$(PENSTOCK_CUDA_LIBRARY=$work/double.so bin/penstock "${words[@]}" 2>&1); then
    fail "$command passed over the driver:" "$output"
  fi
  expect 'left out of this build' "$output"
done
