package tasks

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/hashicorp/go-version"
)

const (
	// glibcFloor is the oldest glibc that an archive runs on: that of RHEL 8.
	glibcFloor = "2.28"
	// toolchainVariable names a conda prefix that has toolchainPackages.
	toolchainVariable = "PENSTOCK_DIST_TOOLCHAIN"
)

// toolchainPackages are conda-forge's compilers for both architectures, and the C library that they link to.
var toolchainPackages = []string{
	"gcc_impl_linux-64=15", "sysroot_linux-64=" + glibcFloor, "gcc_impl_linux-aarch64=15", "sysroot_linux-aarch64=" + glibcFloor,
}

// A toolchain is a conda prefix with compilers for glibcFloor. The zero value stands for the machine's own compiler.
type toolchain string

func (t toolchain) compiler(arch string) string {
	return filepath.Join(string(t), "bin", processors[arch]+"-conda-linux-gnu-gcc")
}

// findToolchain returns the toolchain that the variable names, or the one in the user's cache, which it installs if
// micromamba is there to do so.
func findToolchain(ctx context.Context, w io.Writer) (toolchain, error) {
	if named := os.Getenv(toolchainVariable); named != "" {
		prefix, err := filepath.Abs(named)
		return toolchain(prefix), err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w. Set %s", err, toolchainVariable)
	}
	prefix := filepath.Join(cache, "penstock", "glibc-"+glibcFloor)
	if err := os.MkdirAll(filepath.Dir(prefix), 0o700); err != nil {
		return "", err
	}
	lock := flock.New(prefix + ".lock")
	if _, err := lock.TryLockContext(ctx, time.Second); err != nil {
		return "", err
	}
	defer func() { _ = lock.Unlock() }()
	// The list is written last, so an install that was cut short is redone.
	list, packages := filepath.Join(prefix, ".packages"), strings.Join(toolchainPackages, " ")
	if have, _ := os.ReadFile(list); string(have) == packages {
		return toolchain(prefix), nil
	}
	if _, err := exec.LookPath("micromamba"); err != nil {
		return "", nil
	}
	fmt.Fprintf(w, "Installing compilers for glibc %s from conda-forge into %s\n", glibcFloor, prefix)
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	args := append([]string{"create", "-q", "-y", "-p", prefix, "-c", "conda-forge"}, toolchainPackages...)
	if err := run(w, exec.CommandContext(ctx, "micromamba", args...)); err != nil {
		return "", fmt.Errorf("%w. To use this machine's compiler instead, set CC=gcc", err)
	}
	return toolchain(prefix), os.WriteFile(list, []byte(packages), 0o644)
}

// glibcNeeded returns the newest release of glibc whose symbols a program uses, or nil if it uses none.
func glibcNeeded(program string) (*version.Version, error) {
	file, err := elf.Open(program)
	if err != nil {
		return nil, err
	}
	symbols, err := file.ImportedSymbols()
	var newest *version.Version
	for _, symbol := range symbols {
		if number, ok := strings.CutPrefix(symbol.Version, "GLIBC_"); ok {
			if v, err := version.NewVersion(number); err == nil && (newest == nil || v.GreaterThan(newest)) {
				newest = v
			}
		}
	}
	return newest, errors.Join(err, file.Close())
}
