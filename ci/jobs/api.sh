#!/usr/bin/env bash
# Programs written against the released commit's public packages still compile.
set -euo pipefail
source ci/expect.sh

released=fa1915dc877bc957eed2e1179fb15ea25c2a6cd4
apidiff=$PENSTOCK_TEST_PREFIXES/apidiff/bin/apidiff
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

git cat-file -e "$released" 2>/dev/null || git fetch -q origin "$released" ||
  fail "this clone lacks the released commit $released. Fetch the whole history."
git archive --prefix=released/ "$released" | tar -x -C "$work"
# Package aio has aliases of these types. apidiff knows a type by its package, so the release gets today's folders.
declare -A aliased=([engine]=Kind [hostio]=CacheMode [route]='Fallback|Reason')
mkdir "$work/released/internal/core"
for name in "${!aliased[@]}"; do
  mv "$work/released/internal/$name" "$work/released/internal/core"
  find "$work/released" -name '*.go' -exec sed -i "s|/internal/$name\"|/internal/core/$name\"|" {} +
done
# The build cache then serves the released code from any folder.
in_released() { (cd "$work/released" && GOFLAGS=-trimpath "$@"); }

# breaks PACKAGE prints what the package has lost since the release. apidiff's status does not say.
breaks() {
  in_released "$apidiff" -allow-internal -w "$work/api" "$1" && "$apidiff" -allow-internal -incompatible "$work/api" "$1"
}

packages=$(in_released go list -f '{{if ne .Name "main"}}{{.ImportPath}}{{end}}' ./... | grep -vE '/(internal|csrc)(/|$)')
expect '/gds/safetensors$' "$packages"
status=0
for package in $packages; do
  found=$(breaks "$package")
  echo "$package: ${found:-compatible}"
  [[ -z $found ]] || status=1
done
for name in "${!aliased[@]}"; do
  found=$(breaks "$(go list "./internal/core/$name")")
  if grep -E "^- (\(\*)?(${aliased[$name]})\b" <<<"$found"; then
    status=1
  fi
done

# The check has to notice a function that the release had and this tree has not.
printf 'package probe\n\nfunc Planted() {}\n' >"$work/released/probe/planted.go"
expect 'Planted: removed' "$(breaks "$(go list ./probe)")"
exit "$status"
