version: "2"

run:
  tests: true
  timeout: 10m
  relative-path-mode: gomod

linters:
  default: standard
  enable:
    - depguard
    - errorlint
    - forbidigo
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usetesting
  settings:
    # The floors of docs/architecture.md, from the bottom up. Each lists what it may import of this module.
    depguard:
      rules:
        testkit:
          files: ["!$test", "!${base-path}/internal/testkit/**"]
          deny: [{pkg: github.com/penstock-go/penstock/internal/testkit, desc: only tests import it}]
        base:
          list-mode: lax
          files: ["${base-path}/internal/base/**", "!$test"]
          deny: &module [{pkg: github.com/penstock-go/penstock, desc: imports run only downward}]
          allow:
            - github.com/penstock-go/penstock/internal/base/
        csrc:
          list-mode: lax
          files: ["${base-path}/csrc/**", "!$test"]
          deny: *module
          allow:
            - github.com/penstock-go/penstock/csrc/
        probe:
          list-mode: lax
          files: ["${base-path}/probe/**", "!$test"]
          deny: *module
          allow:
            - github.com/penstock-go/penstock/internal/base/
        builder:
          list-mode: lax
          files: ["${base-path}/builder/**", "!${base-path}/builder/check/**", "!${base-path}/builder/targets/**", "!$test"]
          deny: *module
          allow:
            - github.com/penstock-go/penstock/builder
            - github.com/penstock-go/penstock/csrc/dl$
            - github.com/penstock-go/penstock/internal/base/
            - github.com/penstock-go/penstock/probe$
        builder-tools: # the public faces of the report and the mage targets
          list-mode: lax
          files: ["${base-path}/builder/check/**", "${base-path}/builder/targets/**", "!$test"]
          deny: *module
          allow:
            - github.com/penstock-go/penstock/builder$
            - github.com/penstock-go/penstock/internal/base/
            - github.com/penstock-go/penstock/internal/tool/report$
            - github.com/penstock-go/penstock/internal/tool/tasks$
        core:
          list-mode: lax
          files: ["${base-path}/internal/core/**", "!$test"]
          deny: *module
          allow:
            - github.com/penstock-go/penstock/csrc/
            - github.com/penstock-go/penstock/internal/base/
            - github.com/penstock-go/penstock/internal/core/
            - github.com/penstock-go/penstock/probe$
        aio:
          list-mode: lax
          files: ["${base-path}/aio/**", "!$test"]
          deny: *module
          allow:
            - github.com/penstock-go/penstock/internal/base/
            - github.com/penstock-go/penstock/internal/core/
        gds:
          list-mode: lax
          files: ["${base-path}/gds/*.go", "${base-path}/gds/cufile/**", "!$test"]
          deny: *module
          allow:
            - github.com/penstock-go/penstock/aio$
            - github.com/penstock-go/penstock/csrc/
            - github.com/penstock-go/penstock/gds$
            - github.com/penstock-go/penstock/internal/base/
            - github.com/penstock-go/penstock/internal/core/
        target:
          list-mode: lax
          files: ["${base-path}/internal/target/**", "!$test"]
          deny: *module
          allow:
            - github.com/penstock-go/penstock/aio$
            - github.com/penstock-go/penstock/gds$
            - github.com/penstock-go/penstock/internal/base/
            - github.com/penstock-go/penstock/internal/core/
        tensor-and-storage:
          list-mode: lax
          files: ["${base-path}/internal/tensor/**", "${base-path}/internal/storage/**", "!$test"]
          deny: *module
          allow:
            - github.com/penstock-go/penstock/aio$
            - github.com/penstock-go/penstock/gds$
            - github.com/penstock-go/penstock/internal/base/
            - github.com/penstock-go/penstock/internal/core/
            - github.com/penstock-go/penstock/internal/target$
        formats:
          list-mode: lax
          files: ["${base-path}/internal/format/**", "!$test"]
          deny: *module
          allow:
            - github.com/penstock-go/penstock/internal/base/modelfile$
            - github.com/penstock-go/penstock/internal/core/
            - github.com/penstock-go/penstock/internal/format$
            - github.com/penstock-go/penstock/internal/format/pickle$
            - github.com/penstock-go/penstock/internal/format/safetensors$ # for the index and the names, which PyTorch's files share
            - github.com/penstock-go/penstock/internal/storage$
            - github.com/penstock-go/penstock/internal/tensor$
        save:
          list-mode: lax
          files: ["${base-path}/internal/save/**", "!$test"]
          deny: *module
          allow:
            - github.com/penstock-go/penstock/aio$
            - github.com/penstock-go/penstock/gds$
            - github.com/penstock-go/penstock/internal/core/
            - github.com/penstock-go/penstock/internal/format/
            - github.com/penstock-go/penstock/internal/storage$
            - github.com/penstock-go/penstock/internal/target$
            - github.com/penstock-go/penstock/internal/tensor$
        load:
          list-mode: lax
          files: ["${base-path}/internal/load/**", "!$test"]
          deny: *module
          allow:
            - github.com/penstock-go/penstock/aio$
            - github.com/penstock-go/penstock/gds$
            - github.com/penstock-go/penstock/internal/base/
            - github.com/penstock-go/penstock/internal/core/
            - github.com/penstock-go/penstock/internal/target$
            - github.com/penstock-go/penstock/internal/storage$
            - github.com/penstock-go/penstock/internal/tensor$
        weights:
          list-mode: lax
          files: ["${base-path}/gds/weights/**", "!$test"]
          deny: *module
          allow:
            - github.com/penstock-go/penstock/aio$
            - github.com/penstock-go/penstock/gds$
            - github.com/penstock-go/penstock/internal/base/
            - github.com/penstock-go/penstock/internal/core/
            - github.com/penstock-go/penstock/internal/target$
            - github.com/penstock-go/penstock/internal/format
            - github.com/penstock-go/penstock/internal/load$
            - github.com/penstock-go/penstock/internal/storage$
            - github.com/penstock-go/penstock/internal/tensor$
        one-format:
          list-mode: lax
          files: ["${base-path}/gds/safetensors/**", "${base-path}/gds/gguf/**", "!$test"]
          deny: *module
          allow:
            - github.com/penstock-go/penstock/aio$
            - github.com/penstock-go/penstock/gds$
            - github.com/penstock-go/penstock/internal/base/
            - github.com/penstock-go/penstock/internal/core/
            - github.com/penstock-go/penstock/internal/target$
            - github.com/penstock-go/penstock/gds/weights$
            - github.com/penstock-go/penstock/internal/format/
            - github.com/penstock-go/penstock/internal/save$
            - github.com/penstock-go/penstock/internal/storage$
            - github.com/penstock-go/penstock/internal/tensor$
        checkpoint-and-remote:
          list-mode: lax
          files: ["${base-path}/gds/checkpoint/**", "${base-path}/remote/**", "!$test"]
          deny: *module
          allow:
            - github.com/penstock-go/penstock/aio$
            - github.com/penstock-go/penstock/gds
            - github.com/penstock-go/penstock/internal/base/
            - github.com/penstock-go/penstock/internal/core/
            - github.com/penstock-go/penstock/internal/format
            - github.com/penstock-go/penstock/internal/save$
            - github.com/penstock-go/penstock/internal/target$
            - github.com/penstock-go/penstock/internal/storage$
            - github.com/penstock-go/penstock/internal/tensor$
            - github.com/penstock-go/penstock/remote
        python:
          files: ["${base-path}/python/**"]
          deny:
            - {pkg: github.com/penstock-go/penstock/ci, desc: imports run only downward}
            - {pkg: github.com/penstock-go/penstock/internal/tool, desc: "go-nvml needs lazy binding, which ctypes does not use"}
        tool:
          files: ["${base-path}/internal/tool/**"]
          deny: [{pkg: github.com/penstock-go/penstock/ci, desc: imports run only downward}]
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: '^testing\.(T|B|F|TB|common)\.Skip(f|Now)?$'
          msg: skip with testkit.Lacks, so that PENSTOCK_REQUIRE can forbid it
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # A report that cannot be printed has nowhere to say so.
      - linters: [errcheck]
        text: 'Error return value of `fmt\.Fprint(f|ln)?` is not checked'
      # An example shows the calls that matter, and defers the tidying.
      - linters: [errcheck]
        path: 'example_test\.go|^examples/'
        source: '^\s*defer '

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
