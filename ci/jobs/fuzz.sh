#!/usr/bin/env bash
# Runs every fuzzer in the repository briefly. PENSTOCK_FUZZ_TIME is the time for each, such as 5m.
set -euo pipefail

fuzzers=$(git grep -oE '^func Fuzz\w*' -- '*_test.go')
status=0
while IFS=: read -r file declaration; do
  echo "$file: ${declaration#func }"
  GOGC=400 go test -C "$(dirname "$file")" -gcflags=all=-dwarf=false -vet=off \
    -run '^$' -fuzz "^${declaration#func }\$" -parallel 1 \
    -fuzztime "${PENSTOCK_FUZZ_TIME:-3s}" -fuzzminimizetime 100x </dev/null || status=1
done <<<"$fuzzers"
exit "$status"
