#!/usr/bin/env bash
# Uses the builder from another module, as its users do, then vets and lints each example module.
set -euo pipefail
source ci/expect.sh
root=$PWD

sums() { printf 123456789 | bin/sums; }

cd examples/ops
table=$(go tool mage build)
echo "$table"
expect '^zlib +yes +yes' "$table"
expect '^acme +no +no' "$table"
expect '^zlib: cbf43926$' "$(sums)" # CRC-32's check value
expect '^acme: not built$' "$(sums)"
expect 'built without acme' "$(tail -n 1 <<<"$table")"
for report in "$(go tool mage check -require=zlib)" "$(bin/sums check -require zlib)"; do
  expect '^zlib +yes +yes +yes' "$report"
  expect '^acme +no +no +no' "$report"
done
expect '^ok\s+example.com/ops\s' "$(go tool mage test)"

BUILD_ZLIB=0 go tool mage build >/dev/null
expect '^zlib: not built$' "$(sums)"
if refusal=$(BUILD_ACME=1 go tool mage build 2>&1); then
  fail "BUILD_ACME=1 did not fail the build"
fi
expect 'BUILD_ACME=1, but acme cannot be built: .*acme\.h' "$refusal"

make -s
expect '^zlib: cbf43926$' "$(sums)"

status=0
for module in "$root"/examples/*/go.mod; do
  cd "$(dirname "$module")"
  echo "checking ${PWD#"$root"/}"
  go mod tidy -diff || status=1
  # A magefile is a program of its own, so it is checked apart from the rest.
  for set in 'zlib ./...' 'mage magefile.go'; do
    read -r tag files <<<"$set"
    [[ $tag != mage || -f $files ]] || continue
    go vet -tags "$tag" "$files" || status=1
    "$PENSTOCK_TEST_PREFIXES/lint/bin/golangci-lint" run --allow-parallel-runners -c "$root/ci/golangci.yml" \
      --build-tags "$tag" "$files" || status=1
  done
done
exit "$status"
