#!/usr/bin/env bash
# The owner's qualification passes on the host as it comes, and with a udev record, where cuFile must take part.
# Needs root. Run the build step first.
set -euo pipefail
source ci/expect.sh

dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
thorough=(bin/penstock selftest --thorough --dir "$dir" --size "${PENSTOCK_THOROUGH_SIZE:-64M}")

"${thorough[@]}" --json >"$PENSTOCK_GPU_LOGS/thorough.json"
expect '"ordinal": 0' "$(<"$PENSTOCK_GPU_LOGS/thorough.json")"

bash ci/gpu/with_udev.sh "${thorough[@]}" | tee "$PENSTOCK_GPU_LOGS/thorough.txt"
for transfer in 'write' 'read' 'ranges read' 'stream write' 'stream read'; do
  expect "^$transfer .*/s (cufile-compat|gds-direct)" "$(<"$PENSTOCK_GPU_LOGS/thorough.txt")"
done
[[ -z $(ls -A "$dir") ]] || fail "left behind: $(ls -A "$dir")"
