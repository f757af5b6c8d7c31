#!/usr/bin/env bash
# The Python package's tests, from an installed wheel, and PyTorch's own files through GPU memory.
# PENSTOCK_WHEEL names a wheel to use instead of building one.
set -euo pipefail

site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
python3 -m pip install -q --no-deps --target "$site" "${PENSTOCK_WHEEL:-./python}"
export PYTHONPATH=$site${PYTHONPATH:+:$PYTHONPATH} PYTHONDONTWRITEBYTECODE=1 PENSTOCK_REQUIRE=gpu${PENSTOCK_REQUIRE:+,$PENSTOCK_REQUIRE}
python3 ci/torchfiles/check.py "$site/penstock/native/penstock" 0 &
status=0
python3 -m pytest -q -p no:cacheprovider python || status=1
wait $! || status=1
exit "$status"
