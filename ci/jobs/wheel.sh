#!/usr/bin/env bash
# The wheel of `mage wheel` passes auditwheel for glibc 2.28, and the package's tests once it is installed. Its source passes mypy.
set -euo pipefail
source ci/expect.sh

tools=$PENSTOCK_TEST_PREFIXES/python/bin
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset CC PENSTOCK_DIST_TOOLCHAIN
rm -f dist/penstock-*.whl
PATH=$tools:$PATH go tool mage wheel
wheel=$(echo dist/penstock-*.whl)
expect 'py3-none-manylinux_2_(1?[0-9]|2[0-8])_' "$wheel"
audit=$("$tools/python" -m auditwheel show "$wheel" | tr '\n' ' ')
expect 'consistent with +the +following +platform +tag: +"manylinux_2_(1?[0-9]|2[0-8])_' "$audit"

"$tools/python" -m pip install -q --no-index --no-deps --target "$work" "$wheel"
export PYTHONPATH=$work
expect '^Self-test passed' "$("$work/bin/penstock" selftest)"
# Like Ubuntu's gcc, many bind all of a position-independent program's symbols at its start, when NVML's are not there yet.
expect 'Type: +EXEC' "$(readelf -h "$work/penstock/native/penstock")"
(cd python && "$tools/mypy" --cache-dir "$PENSTOCK_TEST_PREFIXES/mypy-cache") &
mypy=$!
status=0
PENSTOCK_REQUIRE=minio,deepspeed "$tools/python" -m pytest -q -p no:cacheprovider python || status=1
wait "$mypy" || status=1
exit "$status"
