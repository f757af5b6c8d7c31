#!/usr/bin/env bash
# Type-checks the code and its tests in each build that the other jobs do not make.
set -euo pipefail

status=0
vet() {
  echo "$*"
  env "$@" || status=1
}

vet go vet -tags noaio,nouring,nocuda,nogds,nonvml ./...
# A tag by itself, where it chooses files.
for tag in noaio nouring nocuda nogds nonvml; do
  mapfile -t packages < <(git grep -lE "^//go:build .*\b$tag\b" -- '*.go' | sed -E 's|(.*)/.*|./\1|' | sort -u)
  vet go vet -tags "$tag" "${packages[@]}"
done
# This build chooses every file that the ones above leave out. Unoptimized, it takes half the time.
vet CGO_ENABLED=0 GOOS=windows GOARCH=arm64 go vet -tags mage -gcflags='all=-N -l -dwarf=false' ./...
# Other systems only mix the same files anew. One of vet's checks, run by itself, type-checks them from source in a tenth
# of the time, as it compiles no dependency. The magefile has to work where there is no C compiler.
for system in linux/amd64 darwin/arm64; do
  vet CGO_ENABLED=0 GOOS="${system%/*}" GOARCH="${system#*/}" GOFLAGS=-tags=mage \
    "$PENSTOCK_TEST_PREFIXES/lostcancel/bin/lostcancel" ./...
done
exit "$status"
