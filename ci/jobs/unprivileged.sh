#!/usr/bin/env bash
# The tests of the packages that move data, as the user nobody. Needs root.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
install -d -o nobody "$work/tmp"
chmod 755 "$work"

# go test keeps its binaries where only root can reach them, so each runs from a copy.
cat >"$work/run" <<'END'
#!/usr/bin/env bash
set -euo pipefail
work=$(dirname "$0")
binary=$(mktemp -p "$work")
install -m 755 "$1" "$binary"
HOME=$work/tmp TMPDIR=$work/tmp exec setpriv --reuid nobody --regid nogroup --clear-groups "$binary" "${@:2}"
END
chmod 755 "$work/run"

# NVIDIA's libraries are in root's cache, so the tests that need them skip.
unset PENSTOCK_TEST_PREFIXES XDG_CACHE_HOME
# Injected faults are the same for every user, so the sweeps are left out.
PENSTOCK_REQUIRE=cc,aio,direct,doubles go test -p 4 -short -skip CallMayFail -vet=off -timeout 4m \
  -exec "$work/run" ./aio ./gds/... ./csrc/...
