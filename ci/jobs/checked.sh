#!/usr/bin/env bash
# The packages that lend memory to C, under the strict cgo checks and AddressSanitizer, with a restless garbage collector.
set -euo pipefail

packages=(./aio ./gds ./gds/cufile ./csrc/...)
build=(-asan -gcflags=all=-dwarf=false)
# The tests mostly wait for the disk, so more packages run at once than there are cores.
flags=("${build[@]}" -p 4 -short -vet=off -timeout 4m)
# The real libcufile runs behind a preloaded shim, which comes before the sanitizer's runtime.
export GOEXPERIMENT=cgocheck2 ASAN_OPTIONS=verify_asan_link_order=0
status=0

# The sweeps would crawl with the restless collector, so they have the usual one.
GOGC=400 go test "${flags[@]}" -skip CallMayFail -exec 'env GOGC=1' "${packages[@]}" || status=1
go test "${flags[@]}" -run CallMayFail "${packages[@]}" || status=1

# The runs above prove nothing about C that was compiled without the sanitizer's checks.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
go list "${build[@]}" -export -f '{{if .CFiles}}{{.ImportPath}} {{.Export}}{{end}}' ./csrc/... >"$work/archives"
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
