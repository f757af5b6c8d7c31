#!/usr/bin/env bash
# The packages that share memory between goroutines, under the race detector, with every op compiled in.
set -euo pipefail

# The command, the benchmark and remote/s3 are left out: with them the AWS SDK is compiled again, and the job takes twice as long.
packages=(./aio ./gds/... ./csrc/... ./remote ./internal/{base,core}/... ./internal/{format/...,load,storage}
  ./internal/tool/{bench,measure,qualify,tune} ./probe ./builder/jit)
# A program with the detector otherwise sleeps for a second as it exits, and many tests start one.
export GORACE=atexit_sleep_ms=0
GOGC=400 go test -race -gcflags=all=-dwarf=false -exec 'env -u GOGC' \
  -p 4 -vet=off -timeout 8m "${packages[@]}"
