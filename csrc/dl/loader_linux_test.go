//go:build cgo

package dl_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/penstock-go/penstock/csrc/dl"
	"github.com/penstock-go/penstock/internal/testkit"
)

func compile(t *testing.T, soname, source string) string {
	t.Helper()
	if _, err := exec.LookPath("cc"); err != nil {
		testkit.Lacks(t, testkit.CC, "%v", err)
	}
	path := filepath.Join(t.TempDir(), soname)
	cc := exec.CommandContext(t.Context(), "cc", "-shared", "-fPIC", "-Wl,-soname,"+soname, "-o", path, "-xc", "-")
	cc.Stdin = strings.NewReader(source)
	if out, err := cc.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return path
}

func TestLifeOfALibrary(t *testing.T) {
	const soname = "libshout.so.1"
	path := compile(t, soname, "long shout(char *p, unsigned long n) { p[0] -= 32; return n; }")
	if _, ok := dl.Loaded(path); ok {
		t.Fatal("Loaded loaded the library")
	}
	lib, err := dl.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	again, ok := dl.Loaded(soname)
	if !ok || again.Path() != path {
		t.Fatalf("Loaded = %v, %v; want %s", again, ok, path)
	}
	message := []byte("abc")
	if n, err := lib.Call("shout", message); n != 3 || err != nil || string(message) != "Abc" {
		t.Errorf("Call = %d, %v, leaving %q", n, err, message)
	}
	if _, err := lib.Symbol("whisper"); err == nil || !strings.Contains(err.Error(), "whisper") {
		t.Errorf("missing symbol: %v", err)
	}
	if err := errors.Join(lib.Close(), again.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err := lib.Symbol("shout"); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("Symbol after Close: %v", err)
	}
	if err := lib.Close(); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("second Close: %v", err)
	}
}

func TestOpenRefuses(t *testing.T) {
	unbound := compile(t, "libunbound.so", "int nowhere(void); int f(void) { return nowhere(); }")
	for path, want := range map[string]string{unbound: "nowhere", "": "empty", "libc.so.6\x00x": "NUL"} {
		if _, err := dl.Open(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Open(%q): %v; want %q in it", path, err, want)
		}
	}
}

func TestEachCallerGetsItsOwnError(t *testing.T) {
	dir := t.TempDir()
	var wg sync.WaitGroup
	for i := range 200 {
		wg.Go(func() {
			path := fmt.Sprintf("%s/lib%d.so", dir, i)
			// Once in our words, once in the loader's.
			if _, err := dl.Open(path); err == nil || strings.Count(err.Error(), path) != 2 {
				t.Errorf("Open(%s): %v", path, err)
			}
		})
	}
	wg.Wait()
}

func TestATruncatedLibraryIsAnError(t *testing.T) {
	const soname = "libcut.so.1"
	path := compile(t, soname, "char table[1 << 20] = {1};")
	t.Setenv("LD_LIBRARY_PATH", t.TempDir()+":"+filepath.Dir(path))
	for _, size := range []int64{1 << 20, 8192, 100} { // in the data, in the code, in the table of segments
		testkit.Check(t, os.Truncate(path, size))
		for _, name := range []string{path, soname} {
			if _, err := dl.Open(name); !errors.Is(err, dl.ErrTruncated) || !strings.Contains(err.Error(), path+" is truncated") {
				t.Errorf("%s with %d bytes: %v", name, size, err)
			}
		}
	}
}
