#!/usr/bin/env bash
# The packages that lend memory to C, under the strict cgo checks with a restless garbage collector,
# and then under AddressSanitizer.
set -euo pipefail

packages=(./aio ./gds ./gds/cufile ./csrc/...)
# The tests mostly wait for the disk, so more packages run at once than there are cores.
flags=(-p 4 -short -vet=off -tags uring -timeout 4m)
status=0

# GOGC is for the tests alone, as it would make the compiler crawl. The sweeps are left to the next run.
GOEXPERIMENT=cgocheck2 go test "${flags[@]}" -skip 'CallMayFail' -exec 'env GOGC=1' "${packages[@]}" || status=1
# The real libcufile runs behind a preloaded shim, which comes before the sanitizer's runtime.
ASAN_OPTIONS=verify_asan_link_order=0 go test -asan "${flags[@]}" "${packages[@]}" || status=1

# The run above proves nothing about C that was compiled without the sanitizer's checks.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
go list -asan -tags uring -export -f '{{if .CFiles}}{{.ImportPath}} {{.Export}}{{end}}' ./csrc/... >"$work/archives"
test -s "$work/archives"
while read -r package archive; do
  # The objects of a package's own C files come last, after those that cgo generates.
  ar p "$archive" "$(ar t "$archive" | grep '^_x' | tail -n 1)" >"$work/object"
  nm "$work/object" >"$work/symbols"
  if ! grep -q __asan_report "$work/symbols"; then
    echo "the C of $package is not instrumented" >&2
    status=1
  fi
done <"$work/archives"
exit "$status"
