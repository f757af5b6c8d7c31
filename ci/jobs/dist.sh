#!/usr/bin/env bash
# The archives of `mage dist` need no more than glibc 2.28, and this machine's passes its self-test on that glibc.
# The first run installs the target's compilers with micromamba.
set -euo pipefail
source ci/expect.sh

floor=2.28
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset CC PENSTOCK_DIST_TOOLCHAIN
go tool mage dist

declare -A machines=([amd64]=X86-64 [arm64]=AArch64)
for arch in "${!machines[@]}"; do
  mkdir "$work/$arch"
  unpack_dist "$work/$arch" "$arch"
  expect "Machine:.*${machines[$arch]}" "$(LC_ALL=C readelf -h "$work/$arch/penstock")"
  newest=$(readelf -VW "$work/$arch/penstock" | grep -oP 'GLIBC_\K[\d.]+' | sort -V | tail -n 1)
  echo "$arch needs glibc $newest"
  [[ $(printf '%s\n' "$newest" "$floor" | sort -V | tail -n 1) == "$floor" ]] || fail "that is above $floor"
done

penstock=$work/$(go env GOARCH)/penstock
glibc=${XDG_CACHE_HOME:-$HOME/.cache}/penstock/glibc-$floor/$(uname -m)-conda-linux-gnu/sysroot/lib64
expect '^Self-test passed on host' "$(CUDA_VISIBLE_DEVICES='' "$glibc/ld-$floor.so" --library-path "$glibc" "$penstock" selftest)"
compile_double "$work/double.so"
expect '^Self-test passed on GPU' "$(PENSTOCK_CUDA_LIBRARY=$work/double.so "$penstock" selftest)"
report=$("$penstock" check)
for op in async_io io_uring cuda gds; do
  expect "^$op +\\S+ +yes " "$report"
done
