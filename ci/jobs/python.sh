#!/usr/bin/env bash
# Python outside the tests has annotations, and no undefined or unused name. The package also has rules of its own.
set -euo pipefail

git ls-files -z '*.py' ':!*/testdata/*' ':!python/' |
  xargs -0 "$PENSTOCK_TEST_PREFIXES/ruff/bin/ruff" check --isolated --no-cache --select ANN,F
"$PENSTOCK_TEST_PREFIXES/ruff/bin/ruff" check --no-cache python
"$PENSTOCK_TEST_PREFIXES/ruff/bin/ruff" format --no-cache --diff python
