#!/usr/bin/env bash
# Follows docs/installing.md outside the checkout, with what a stranger would get: the last commit.
set -euo pipefail
source ci/expect.sh

module=github.com/penstock-go/penstock
# What aio, gds and probe use. Listing these, and not the command's, also catches one that it gains later.
linkable="$module|golang.org/x/(sys|sync|text)|github.com/(tailscale/hujson|hashicorp/go-version|mattn/go-shellwords|moby/sys/mountinfo)"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
checkout=$work/penstock
git diff --quiet HEAD || echo "changes that are not committed are left out"

# A repository of its own has a branch and a whole history, which a CI system's clone may not.
mkdir "$checkout"
git archive HEAD | tar -x -C "$checkout"
date=$(git log -1 --format=%cI)
cd "$checkout"
# Only for its downloads, all of real modules: a user's tidy wants the dependencies of our dependencies' tests.
go mod tidy -diff >/dev/null || true
downloads=file://$(go env GOMODCACHE)/cache/download

# From here on, nothing reaches the network or the user's git settings.
export GIT_CONFIG_GLOBAL=$work/gitconfig GIT_CONFIG_NOSYSTEM=1 GIT_ALLOW_PROTOCOL=file
export GOPROXY=$downloads GOSUMDB=off GOWORK=off GOTOOLCHAIN=local
# The snapshot's version exists nowhere else, so it is kept out of the user's module cache, where even a build
# would record it. With -trimpath the build cache serves the same code from any folder.
export GOMODCACHE=$work/modules GOFLAGS='-modcacherw -trimpath' GOBIN=$work/bin

# A git hook's environment would turn the commands below on the user's repository.
mapfile -t inherited < <(git rev-parse --local-env-vars)
unset "${inherited[@]}"
git init -q -b main
git add -Af
GIT_AUTHOR_DATE=$date GIT_COMMITTER_DATE=$date git -c user.name=ci -c user.email=ci@example.com commit -qm Snapshot

compile_double "$work/double.so"
without_gpu() { env -i TMPDIR="$work" CUDA_VISIBLE_DEVICES= "$@"; }
with_double() { env -i TMPDIR="$work" PENSTOCK_CUDA_LIBRARY="$work/double.so" "$@"; }
announce() { echo "$SECONDS s: $1"; }

check_command() {
  local output
  output=$(without_gpu "$1" selftest)
  expect '^Self-test passed on host' "$output"
  output=$(with_double "$1" selftest)
  expect '^Self-test passed on GPU' "$output"
}

new_app() {
  announce "$1"
  cd "$(mktemp -d -p "$work")"
  cp "$checkout/ci/jobs/testdata/app.go" .
  go mod init example.com/app
}

# check_app builds and runs the program in this folder.
check_app() {
  local output
  go build -o app .
  output=$(without_gpu ./app data)
  expect '^host: verified' "$output"
  expect '^kernel-aio: verified' "$output"
  expect '^io_uring: verified' "$output"
  expect '^gpu: unsupported: .*(libcuda|CUDA_ERROR_NO_DEVICE)' "$output"
  output=$(with_double ./app data)
  expect '^gpu: verified' "$output"
  needs_only_libc app
  output=$(go version -m app | awk '$1 == "dep" { print $2 }')
  expect "^$module\$" "$output"
  if grep -vxE "$linkable" <<<"$output"; then
    fail "a program that imports aio and gds should not link these"
  fi
}

new_app "a checkout"
go mod edit -replace "$module=$checkout"
go mod tidy
check_app

new_app "a git URL"
git config --global "url.file://$checkout.insteadOf" "https://$module"
export GOPRIVATE=$module
go get "$module@main"
go mod tidy
check_app
version=$(go list -m -f '{{.Version}}' "$module")

announce "go install"
go install "$module/cmd/penstock@main"
expect "^penstock $version " "$("$GOBIN/penstock" version)"
needs_only_libc "$GOBIN/penstock"
check_command "$GOBIN/penstock"

new_app "a module zip"
cp -r "$GOMODCACHE/cache/download" "$work/proxy"
rm -rf "$checkout/.git" "$GOMODCACHE"
unset GOPRIVATE
export GOPROXY=file://$work/proxy
go get "$module@$version"
go mod tidy
check_app

announce "vendored"
go mod vendor
rm -rf "$GOMODCACHE" app
export GOPROXY=off
check_app

announce "with kernel headers that lack io_uring"
mkdir -p old/linux
: >old/linux/io_uring.h
CGO_CPPFLAGS=-I$PWD/old go build -o app .
output=$(without_gpu ./app data)
expect '^kernel-aio: verified' "$output"
expect '^io_uring: unsupported: .*headers of Linux 5.4' "$output"

announce "linked statically"
go build -ldflags '-linkmode external -extldflags -static' -o app . 2>/dev/null
output=$(with_double ./app data)
expect '^io_uring: verified' "$output"
expect '^gpu: unsupported: .*statically linked' "$output"

announce "without cgo"
CGO_ENABLED=0 go build -o app .
output=$(with_double ./app data)
expect '^host: verified' "$output"
expect '^threads: verified' "$output"
expect '^kernel-aio: unsupported' "$output"
expect '^io_uring: unsupported' "$output"
expect '^gpu: unsupported: .*CGO_ENABLED=1' "$output"
expect 'no dynamic section' "$(LC_ALL=C readelf -d app)"
announce "every way works"
