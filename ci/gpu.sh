#!/usr/bin/env bash
# The GPU suite, for a host with a GPU, a CUDA toolkit and Go.
# Usage: bash ci/gpu.sh [STEP...] [-- FLAG...]
# A step is a script in ci/gpu; the default is all of them. Flags go to the benchmark in the perf step.
# Whole logs are kept in $PENSTOCK_GPU_LOGS, and test files are made in $TMPDIR.
set -euo pipefail
cd "$(dirname "$0")/.."
source ci/steps.sh

steps=()
while (($#)); do
  [[ $1 != -- ]] || { shift && break; }
  steps+=("$1")
  shift
done
((${#steps[@]})) || steps=(build check asis cufile safetensors checkpoint models kernel pytorch python guest sanitizer thorough bench dist soak perf)
flags=("$@")

PENSTOCK_GPU_LOGS=$(realpath -m "${PENSTOCK_GPU_LOGS:-$(mktemp -d)}")
export PENSTOCK_GPU_LOGS
mkdir -p "$PENSTOCK_GPU_LOGS"

# Seconds, for the steps that need more than 150.
declare -A limits=([asis]=260 [cufile]=260 [python]=400 [soak]=200 [perf]=1800)

step() {
  local log=$PENSTOCK_GPU_LOGS/$1.log status=0
  # SIGQUIT makes a Go program that hangs print its stacks.
  timeout -s QUIT -k 5 "${limits[$1]:-150}" bash "ci/gpu/$1.sh" "${flags[@]}" >"$log" 2>&1 &
  wait $! || status=$?
  grep -E '^ *--- FAIL|^panic:|^fatal error:' "$log" | head -n 15
  grep -vE '^ *(=== |--- PASS)' "$log" | tail -n 25 | cut -c -240
  return "$status"
}
# timeout takes its command out of the terminal's process group, where Ctrl-C would not reach it.
trap 'jobs -p | xargs -r kill; exit 130' INT TERM

nvidia-smi --query-gpu=name,driver_version --format=csv,noheader || true
echo "kernel $(uname -r), $(nproc) CPUs, logs in $PENSTOCK_GPU_LOGS"
run_steps ci/gpu "${steps[@]}"
