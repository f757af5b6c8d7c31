#!/usr/bin/env bash
# Programs written against the released commit's public packages still compile, but for the breaks in
# ci/api-breaks.txt, each of which has its upgrade step in CHANGELOG.md.
set -euo pipefail
source ci/expect.sh

released=57e776a5a52f34c69671cce7a71fe67b82d8cd1a
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

git cat-file -e "$released" 2>/dev/null || git fetch -q origin "$released" ||
  fail "this clone lacks the released commit $released. Fetch the whole history."
git archive --prefix=released/ "$released" | tar -x -C "$work"
go build -o "$work/api" ./ci/api

# api FOLDER lists the public API of the tree there.
api() {
  (cd "$1" && go list -f '{{if ne .Name "main"}}{{.ImportPath}}{{end}}' ./... | grep -vE '/(internal|csrc|ci|examples)(/|$)' |
    xargs go list -export -f '{{.ImportPath}} {{.Export}}') | "$work/api" | LC_ALL=C sort
}

# The check has to notice a function that the release had and this tree has not.
printf 'package probe\n\nfunc Planted() {}\n' >"$work/released/probe/planted.go"
# With -trimpath, the build cache serves the released code from any folder.
GOFLAGS=-trimpath api "$work/released" >"$work/before"
api . >"$work/now"
expect '^gds/safetensors.Info.Shape \[\]int64$' "$(cat "$work/before")"
LC_ALL=C comm -23 "$work/before" "$work/now" | cut -d ' ' -f 1 | LC_ALL=C sort -u >"$work/breaks"
{ grep -v '^#' ci/api-breaks.txt && echo probe.Planted; } | LC_ALL=C sort | diff -u - "$work/breaks"
