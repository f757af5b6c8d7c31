#!/usr/bin/env bash
# Type-checks the code and its tests in each build that the other jobs do not make.
set -euo pipefail

status=0
vet() {
  echo "$*"
  env "$@" || status=1
}

vet go vet -tags noaio,nocuda,nogds,nonvml ./...
# A tag by itself, where it chooses files.
for tag in noaio nocuda nogds nonvml uring; do
  mapfile -t packages < <(git grep -lE "^//go:build .*\b$tag\b" -- '*.go' | sed -E 's|(.*)/.*|./\1|' | sort -u)
  vet go vet -tags "$tag" "${packages[@]}"
done
# What is compiled anew here takes half the time unoptimized. The magefile has to work where there is no C compiler.
quick='-N -l -dwarf=false'
vet CGO_ENABLED=0 go vet -tags mage -gcflags="github.com/...=$quick" ./...
vet CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go vet -tags mage -gcflags="all=$quick" ./...
vet CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go vet -tags mage -gcflags="all=$quick" ./...
exit "$status"
