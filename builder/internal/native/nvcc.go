package native

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-go/penstock/probe"
)

// findNVCC sets the CUDA compiler and the runtime that goes with it.
func (t *Toolchain) findNVCC(ctx context.Context, toolkit probe.Find) error {
	if !toolkit.Found() {
		reason := "no CUDA toolkit was found"
		for _, rejected := range toolkit.Rejected {
			reason += "; " + rejected.String()
		}
		return errors.New(reason)
	}
	t.nvcc = filepath.Join(toolkit.Path, "bin", "nvcc")
	if !isProgram(t.nvcc) {
		return fmt.Errorf("the CUDA toolkit at %s (%s) has no bin/nvcc", toolkit.Path, toolkit.Source)
	}
	t.toolkit = FindToolkit(t.host)
	if t.toolkit.RuntimeFlags() == nil {
		return fmt.Errorf("the CUDA toolkit at %s (%s) has no libcudart_static.a", toolkit.Path, toolkit.Source)
	}
	return t.identify(ctx, []string{t.nvcc})
}

// nvccCommand adds the host compiler and the architectures, unless the user has given nvcc their own.
func (t *Toolchain) nvccCommand(ctx context.Context, own []string) ([]string, error) {
	given := slices.Concat(own, strings.Fields(t.host.Getenv("NVCC_PREPEND_FLAGS")+" "+t.host.Getenv("NVCC_APPEND_FLAGS")))
	command := []string{t.nvcc, "-Xcompiler=-fPIC"}
	if !hasOption(given, "-O", "--optimize") {
		command = append(command, "-O2")
	}
	if !hasOption(given, "-ccbin", "--compiler-bindir") && t.host.Getenv("NVCC_CCBIN") == "" {
		// nvcc takes one program, so of "ccache g++ -m64" it gets g++.
		for _, word := range slices.Backward(t.cxx) {
			if program := t.lookPath(word); program != "" {
				command = append(command, "-ccbin", program)
				break
			}
		}
	}
	if hasOption(given, "-arch", "--gpu-architecture", "-gencode", "--generate-code") {
		return command, nil
	}
	archs, err := t.archFlags(ctx)
	return append(command, archs...), err
}

func hasOption(flags []string, prefixes ...string) bool {
	return slices.ContainsFunc(flags, func(flag string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(flag, prefix) })
	})
}

var knownTarget = regexp.MustCompile(`compute_(\d+)`)

func (t *Toolchain) archFlags(ctx context.Context) ([]string, error) {
	if list := strings.TrimSpace(t.host.Getenv(archVariable)); list != "native" {
		archs, err := parseArchs(list)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", archVariable, err)
		}
		if len(archs) > 0 {
			return gencode(archs), nil
		}
	}
	gpus := t.gpus(ctx)
	if len(gpus) == 0 {
		return []string{"-arch=all-major"}, ctx.Err()
	}
	listed := t.ask(ctx, t.nvcc, "--list-gpu-arch")
	if !listed.OK() {
		return nil, &Failure{listed}
	}
	var known []int
	for _, match := range knownTarget.FindAllStringSubmatch(listed.Output, -1) {
		if number, err := strconv.Atoi(match[1]); err == nil {
			known = append(known, number)
		}
	}
	archs := fit(gpus, known)
	if len(archs) == 0 {
		return nil, fmt.Errorf("%s no longer compiles for this machine's GPU (compute capability %d.%d): "+
			"set CUDA_HOME to an older toolkit, or %s to build for other GPUs",
			t.nvcc, gpus[0].number/10, gpus[0].number%10, archVariable)
	}
	return gencode(archs), nil
}

// gpus asks nvidia-smi. One that is absent, fails or hangs shows no GPU.
func (t *Toolchain) gpus(ctx context.Context) []arch {
	smi := cmp.Or(t.lookPath("nvidia-smi"),
		t.lookPath(t.host.Root+"/usr/local/nvidia/bin/nvidia-smi"), t.lookPath(t.host.Root+"/usr/lib/wsl/lib/nvidia-smi"))
	if smi == "" {
		return nil
	}
	answer := t.ask(ctx, smi, "--query-gpu=compute_cap", "--format=csv,noheader")
	if !answer.OK() {
		return nil
	}
	var gpus []arch
	for line := range strings.Lines(answer.Output) {
		if archs, err := parseArchs(line); err == nil { // other lines are warnings
			gpus = append(gpus, archs...)
		}
	}
	return gpus
}
