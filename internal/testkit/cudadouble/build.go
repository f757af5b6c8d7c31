package cudadouble

import (
	"cmp"
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/testkit"
)

// The environment variables of the double, which it reads in cuInit.
const (
	DevicesEnv = "PENSTOCK_DOUBLE_DEVICES" // how many devices, up to MaxDevices; 2 if unset
	MemoryEnv  = "PENSTOCK_DOUBLE_MEMORY"  // bytes on each; 16 GiB if unset
)

// builtEnv tells child processes where the double is, as they may have no compiler, another
// temporary folder or another user.
const builtEnv = "PENSTOCK_DOUBLE_BUILT"

//go:embed libcuda foreign
var sources embed.FS

var buildDouble = sync.OnceValues(func() (string, error) { return build("libcuda", "libcuda.so.1") })

// RealGPU reports whether the real driver takes the place of the double: PENSTOCK_TEST_GPU=1 asks for
// it, and so does requiring a GPU.
func RealGPU() bool { return os.Getenv("PENSTOCK_TEST_GPU") == "1" || testkit.Required(testkit.GPU) }

// Install compiles the double if need be, and makes this process and its children load it. The error
// matches [errors.ErrUnsupported] if there is no C compiler, or the build has no cuda op.
func Install() error {
	path, err := buildDouble()
	if err != nil {
		return err
	}
	return errors.Join(os.Setenv(cuda.LibraryEnv, path), os.Setenv(builtEnv, path))
}

// Path is the compiled double, or empty if it cannot be built. Every user can read it.
func Path() string {
	path, _ := buildDouble()
	return path
}

// build compiles one folder of sources, unless a library with the same content is there already.
func build(folder, soname string) (string, error) {
	if !cuda.Built {
		return "", fmt.Errorf("this build cannot load a CUDA driver: %w", errors.ErrUnsupported)
	}
	flags := []string{
		"-shared", "-fPIC", "-O1", "-g", "-Wall", "-Wextra", "-D_GNU_SOURCE", "-pthread",
		"-Wl,-soname," + soname, "-Wl,-z,nodelete", "-Wl,-Bsymbolic", "-o", soname,
	}
	files, err := fs.Glob(sources, folder+"/*")
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	sum.Write(fmt.Append(nil, runtime.GOARCH, flags, files))
	for _, name := range files {
		text, err := sources.ReadFile(name)
		if err != nil {
			return "", err
		}
		sum.Write(text)
		if strings.HasSuffix(name, ".c") {
			flags = append(flags, filepath.Base(name))
		}
	}
	prefix := fmt.Sprintf("penstock-double-%x-", sum.Sum(nil)[:10])
	if inherited := os.Getenv(builtEnv); strings.Contains(inherited, prefix) && exists(inherited) {
		return inherited, nil
	}

	dir := filepath.Join(os.TempDir(), fmt.Sprint(prefix, os.Geteuid()))
	path := filepath.Join(dir, soname)
	if !exists(path) {
		if err := compile(folder, flags, path); err != nil {
			return "", fmt.Errorf("build %s: %w", path, err)
		}
	}
	return path, checkOwner(dir)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// compile works aside, so that test binaries which race each see a whole library.
func compile(folder string, flags []string, path string) (err error) {
	cc := strings.Fields(cmp.Or(strings.TrimSpace(os.Getenv("CC")), "cc"))
	if _, err := exec.LookPath(cc[0]); err != nil {
		return fmt.Errorf("%w: %w", err, errors.ErrUnsupported)
	}
	work, err := os.MkdirTemp("", "penstock-double-work-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()
	if err := os.CopyFS(work, sources); err != nil {
		return err
	}
	cmd := exec.CommandContext(context.Background(), cc[0], append(append(cc[1:], flags...), "-ldl")...)
	cmd.Dir = filepath.Join(work, folder)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	made, dir := filepath.Join(cmd.Dir, filepath.Base(path)), filepath.Dir(path)
	if err := errors.Join(os.MkdirAll(dir, 0o755), checkOwner(dir)); err != nil {
		return err
	}
	if err := errors.Join(os.Chmod(dir, 0o755), os.Chmod(made, 0o755)); err != nil {
		return err
	}
	// A link, unlike a rename, never replaces a library that another process has just opened.
	if err := os.Link(made, path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
