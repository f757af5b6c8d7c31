package tasks

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/penstock-go/penstock/builder"
)

// Wheel builds the Python package into dist, for this machine's architecture. python/hatch_build.py does the compiling, so
// that pip alone can too. This adds the compiler for glibcFloor, which PyTorch's wheels ask for, unless CC names another.
func Wheel(ctx context.Context, w io.Writer) error {
	if err := os.MkdirAll("dist", 0o755); err != nil {
		return err
	}
	pip := exec.CommandContext(ctx, "python3", "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", "./python")
	if builder.GoHost(ctx).Getenv("CC") == "" {
		cc, err := wheelCompiler(ctx, w)
		if err != nil {
			return err
		}
		pip.Env = append(pip.Environ(), "CC="+cc)
	}
	if err := run(w, pip); err != nil {
		return fmt.Errorf("%w. A wheel needs Python 3.10 or later with pip, as python3 on PATH", err)
	}
	return nil
}

// wheelCompiler returns a value for CC, which is empty where the toolchain cannot be had.
func wheelCompiler(ctx context.Context, w io.Writer) (string, error) {
	tools, err := findToolchain(ctx, w)
	if err != nil || tools == "" {
		return "", err
	}
	arch, err := targetArch(ctx, nil)
	if err != nil {
		return "", err
	}
	// Conda patches gcc's specs to record the prefix as an RPATH, so the build gets the unpatched ones.
	var specs bytes.Buffer
	if err := run(&specs, exec.CommandContext(ctx, tools.compiler(arch), "-dumpspecs")); err != nil {
		return "", err
	}
	name, err := filepath.Abs("dist/.wheel.specs")
	if err != nil {
		return "", err
	}
	return fmt.Sprintf(`"%s" "-specs=%s"`, tools.compiler(arch), name), os.WriteFile(name, specs.Bytes(), 0o644)
}
