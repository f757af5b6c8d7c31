#!/usr/bin/env bash
# The README's second command.
set -euo pipefail

# liburing is installed, so mage has to find it and add the tag. CUDA is not, and the GPU code has to run all the same.
PENSTOCK_REQUIRE=$PENSTOCK_REQUIRE,uring,long,unsanitized,minio,hub-client go tool mage test
