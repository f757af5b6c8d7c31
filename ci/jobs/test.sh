#!/usr/bin/env bash
# The README's second command.
set -euo pipefail

# CUDA is not installed, and the GPU code has to run all the same.
PENSTOCK_REQUIRE=$PENSTOCK_REQUIRE,musl,long,unsanitized,minio,s3-stores,hub-client go tool mage test
