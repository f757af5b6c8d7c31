#!/usr/bin/env bash
# The GPU tests on the host as it comes, where cuFile may refuse every file.
set -euo pipefail

export PENSTOCK_TEST_GPU=1 PENSTOCK_REQUIRE=gpu${PENSTOCK_REQUIRE:+,$PENSTOCK_REQUIRE}
go test -v -count=1 -vet=off -timeout 200s ./gds/... ./csrc/cuda/... ./internal/core/cufileio ./remote ./examples/kvcache
