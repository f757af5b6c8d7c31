#!/usr/bin/env bash
# Two minutes of mixed requests and cancels, with every byte verified and nothing leaked. Needs root.
set -euo pipefail

export PENSTOCK_TEST_GPU=1 PENSTOCK_REQUIRE=gpu,gpu-cufile PENSTOCK_TEST_SOAK=${PENSTOCK_TEST_SOAK:-2m}
exec bash ci/gpu/with_udev.sh go test -v -count=1 -vet=off -timeout 180s -run '^TestSoak$' ./gds
