#!/usr/bin/env bash
# Type-checks the code and its tests in each build that the other jobs do not make.
set -euo pipefail

status=0
vet() {
  echo "$*"
  env "$@" ./... || status=1
}

for tag in noaio nocuda nogds nonvml uring; do
  vet go vet -tags "$tag"
done
# Each of these compiles the AWS SDK anew, which takes a third less time unoptimized.
quick='-gcflags=github.com/aws/...=-N -l -dwarf=false'
# The magefile has to work where there is no C compiler.
vet CGO_ENABLED=0 go vet -tags mage "$quick"
vet CGO_ENABLED=0 GOOS=darwin GOARCH=arm64 go vet -tags mage "$quick"
vet CGO_ENABLED=0 GOOS=windows GOARCH=amd64 go vet -tags mage "$quick"
exit "$status"
