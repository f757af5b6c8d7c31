#!/usr/bin/env bash
# Installs what the CI jobs need and this machine lacks. A second run does nothing.
set -euo pipefail
prefixes=${PENSTOCK_TEST_PREFIXES:?names the folder to install into}
source ci/debian.sh

# conda NAME SPEC... makes one prefix. The stamp comes last, so an install that was cut short is redone.
conda() {
  local prefix=$prefixes/$1
  shift
  [[ $(cat "$prefix/.specs" 2>/dev/null) != "$*" ]] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "ci: $* come from conda-forge, and micromamba is not on PATH. Install micromamba and run again." >&2
    return 1
  fi
  echo "installing $*"
  rm -rf "$prefix"
  micromamba create -q -y -p "$prefix" -c conda-forge "$@"
  echo "$*" >"$prefix/.specs"
}

# over_pytorch NAME REQUIREMENT... makes a virtual environment that adds packages from PyPI to the prefix pytorch.
over_pytorch() {
  local prefix=$prefixes/$1 stamp
  shift
  stamp="$* $(<"$prefixes/pytorch/.specs")"
  [[ $(cat "$prefix/.specs" 2>/dev/null) != "$stamp" ]] || return 0
  echo "installing $*"
  "$prefixes/pytorch/bin/python" -m venv --clear --system-site-packages "$prefix"
  "$prefix/bin/python" -m pip install -q "$@"
  echo "$stamp" >"$prefix/.specs"
}

# go_tool PACKAGE@VERSION builds one program, and again for each version of Go.
go_tool() {
  local prefix stamp
  prefix=$prefixes/$(basename "${1%@*}")
  stamp="$1 $(go env GOVERSION)"
  [[ $(cat "$prefix/.specs" 2>/dev/null) != "$stamp" ]] || return 0
  GOBIN=$prefix/bin go install "$1"
  echo "$stamp" >"$prefix/.specs"
}

debian binutils bsdutils e2fsprogs fio g++ gcc git libc6-dev linux-libc-dev make mount musl-tools openmpi-bin \
  pkg-config python3 shellcheck util-linux zlib1g-dev
mkdir -p "$prefixes"
{
  go mod download
  go_tool golang.org/x/tools/go/analysis/passes/lostcancel/cmd/lostcancel@v0.49.0
} &
go_tools=$!
for version in 1.7 1.13 1.17; do
  conda "cufile-$version" "libcufile-dev=$version" cuda-cudart-dev cuda-driver-dev
done
conda nvcc cuda-nvcc=13.0
conda llama 'llama.cpp=9222=cpu*'
conda minio minio-server=2025.01.20.14.49.07
conda seaweedfs seaweedfs=4.18
conda garage garage=2.2.0
conda rclone rclone=1.73
conda hub huggingface_hub=1.32.0
conda lint golangci-lint=2.12.2 actionlint=1.7.12
conda ruff ruff=0.16.9
conda pytorch 'pytorch=2.12.1=cpu*' safetensors numpy
over_pytorch python transformers==5.17.0 accelerate==1.16.0 pytest==9.2.0 mypy==2.5.0 hatchling==1.33.0 auditwheel==6.8.2 \
  deepspeed==0.19.6
wait "$go_tools"
