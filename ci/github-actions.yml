# Copy this file to .github/workflows/ci.yml.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          fetch-depth: 0 # the api job compares with the released commit
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache: false # the jobs run as root, whose caches this action cannot read
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/micromamba-bin/micromamba
          init-shell: none
      # The jobs install packages, mount file systems and change user. sudo resets PATH, and would lose both tools.
      - name: Run every job
        run: sudo -H env "PATH=$RUNNER_TEMP/micromamba-bin:$PATH" bash .ci/run
