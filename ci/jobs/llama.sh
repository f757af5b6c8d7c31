#!/usr/bin/env bash
# Every tensor of a GGUF file has the hash that llama.cpp gives it.
set -euo pipefail

PENSTOCK_TEST_LLAMA=$PENSTOCK_TEST_PREFIXES/llama/bin PENSTOCK_REQUIRE=$PENSTOCK_REQUIRE,llama \
  go test -vet=off -count=1 -v -run LlamaAgrees ./gds/gguf
