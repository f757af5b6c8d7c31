//go:build linux

package gds

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit"
)

// hiddenFromForks reports whether the kernel would leave the page at address at out of a child.
func hiddenFromForks(t *testing.T, at uintptr) bool {
	t.Helper()
	maps, err := os.ReadFile("/proc/self/smaps")
	check(t, err)
	inside := false
	for line := range strings.Lines(string(maps)) {
		var start, end uintptr
		if _, err := fmt.Sscanf(line, "%x-%x ", &start, &end); err == nil {
			inside = start <= at && at < end
		} else if inside && strings.HasPrefix(line, "VmFlags:") {
			return strings.Contains(line, " dc")
		}
	}
	t.Fatalf("nothing is mapped at %#x", at)
	return false
}

func TestPinnedMemoryIsHiddenFromForks(t *testing.T) {
	needGPU(t)
	h := handle(t, Config{Mode: ModeStaged})
	newStream(t, h)
	b, err := h.AllocHost(mib + 1)
	check(t, err)
	data := b.Bytes()
	if !hiddenFromForks(t, address(h.streams.memory.Bytes)) || !hiddenFromForks(t, address(data)) || !hiddenFromForks(t, address(data[mib:])) {
		t.Error("a child would share pinned memory")
	}
	check(t, b.Free())
	if hiddenFromForks(t, address(data)) || hiddenFromForks(t, address(data[mib:])) {
		t.Error("the Go heap gets back memory that a child would lack")
	}
}

func TestChildrenInheritNoDescriptor(t *testing.T) {
	list := func() string {
		out, err := exec.Command("ls", "/proc/self/fd").Output()
		check(t, err)
		return string(out)
	}
	eachMode(t, func(t *testing.T, mode Mode, _ Path) {
		h, name := handle(t, small(mode)), testkit.File(t, nil)
		b, before := upload(t, h, filler(mib)), list()
		theirs, err := os.OpenFile(name, os.O_RDWR, 0)
		check(t, err)
		adopted, err := h.Adopt(theirs)
		check(t, err)
		for _, f := range []*File{adopted, open(t, h, name)} {
			moves(t, f.StartWrite(t.Context(), b, 0), mib)
			moves(t, newStream(t, h).StartRead(t.Context(), f, b, 0), mib)
		}
		if after := list(); after != before {
			t.Errorf("a child has descriptors %q, and had %q", after, before)
		}
		check(t, theirs.Close())
	})
}
