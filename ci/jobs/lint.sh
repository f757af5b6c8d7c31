#!/usr/bin/env bash
# Lints all Go code, with the tests and the magefile.
set -euo pipefail

"$PENSTOCK_TEST_PREFIXES/lint/bin/golangci-lint" run -c ci/golangci.yml --build-tags mage ./...

# The linter cannot see into test scripts.
if grep -rnE --include='*.txtar' '^(\[[^]]*\] *)*(skip|stop)\b' .; then
  echo "a script skips with 'lacks FACILITY WHY', so that PENSTOCK_REQUIRE can forbid it" >&2
  exit 1
fi
