package measure

import (
	"bytes"
	"context"
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/internal/testkit"
)

const fileBytes = 5<<20 + 123

func diskFile(t *testing.T, dir string) *File {
	t.Helper()
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil || stat.Type == unix.TMPFS_MAGIC {
		testkit.Lacks(t, testkit.DirectIO, "%s is not on a disk (%v)", dir, err)
	}
	f, err := Create(t.Context(), dir, fileBytes, 3)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { must(t, f.Remove()) })
	return f
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCached(t *testing.T, f *File, want int64) {
	t.Helper()
	if got, err := f.CachedBytes(); got != want || err != nil {
		t.Fatalf("%d bytes are cached (%v), want %d", got, err, want)
	}
}

func wantEntries(t *testing.T, dir string, want int) {
	t.Helper()
	if entries, err := os.ReadDir(dir); len(entries) != want || err != nil {
		t.Fatalf("the folder holds %v (%v), want %d files", entries, err, want)
	}
}

func TestEvictAndWarmOneFile(t *testing.T) {
	f, other := diskFile(t, t.TempDir()), diskFile(t, t.TempDir())
	must(t, f.Evict())
	wantCached(t, f, 0)
	wantCached(t, other, fileBytes)
	must(t, f.Warm(t.Context()))
	wantCached(t, f, fileBytes)
	if got, err := os.ReadFile(f.Name()); err != nil || !bytes.Equal(got, filled(3, fileBytes)) {
		t.Fatalf("the file does not hold its pattern (%v)", err)
	}
}

func TestEvictNoticesPagesThatStay(t *testing.T) {
	f := diskFile(t, t.TempDir())
	// The kernel does not drop a page that is mapped.
	view, err := unix.Mmap(int(f.file.Fd()), 0, 4096, unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE)
	must(t, err)
	if f.Evict() == nil {
		t.Error("Evict succeeded with a page mapped")
	}
	must(t, unix.Munmap(view))
}

func TestCancelledCreateLeavesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	dir := t.TempDir()
	if _, err := Create(ctx, dir, fileBytes, 3); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	wantEntries(t, dir, 0)
}

func TestCeilings(t *testing.T) {
	dir := t.TempDir()
	f := diskFile(t, dir)
	run := func(ceilings ...Trial) {
		t.Helper()
		for i, outcome := range Interleave(t.Context(), 1, ceilings) {
			if outcome.Err != nil || outcome.Samples.Median() <= 0 {
				t.Fatalf("ceiling %d: %+v", i, outcome)
			}
		}
	}
	must(t, f.Evict())
	run(DirectRead(f).Run, DirectWrite(dir, fileBytes).Run)
	wantCached(t, f, 0)
	wantEntries(t, dir, 1)
	run(CachedRead(f).Run)
	wantCached(t, f, fileBytes)

	if _, err := DirectWrite(dir, 1000).Run(t.Context()); err == nil {
		t.Error("1000 bytes were enough for a direct ceiling")
	}
}
