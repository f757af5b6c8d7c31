//go:build linux

package safetensors

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/testkit"
)

func TestDescriptorsAreBounded(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	want := byteTensors(1, slices.Repeat([]int64{10}, 400)...)
	dir := foreignShards(t, t.TempDir(), want)
	eachTarget(t, func(on side) {
		defer testkit.Limit(on, unix.RLIMIT_NOFILE, 256)()
		on.loads(dir, nil, want)
	})
}

func TestShardThatIsReplacedDuringALoad(t *testing.T) {
	want, h := byteTensors(1, slices.Repeat([]int64{10}, format.HeldFiles+1)...), hostHandle(t)
	dir := foreignShards(t, t.TempDir(), want)
	replacing := func(i int) *LoadOptions {
		return &LoadOptions{Filter: func(x Info) bool {
			if x.Name == want[0].Name {
				other := put(t, dir, "other", encode(t, []Tensor{random(9, want[i].Name, U8, 10)}))
				check(t, os.Rename(other, filepath.Join(dir, foreignShard(i, len(want)))))
			}
			return true
		}}
	}
	side{T: t, host: h}.loads(dir, replacing(1), want)
	_, err := Load(t.Context(), h, dir, replacing(format.HeldFiles))
	if last := foreignShard(format.HeldFiles, len(want)); !strings.Contains(fmt.Sprint(err), last+" was replaced") {
		t.Errorf("got %v", err)
	}
}

func TestLoadAgainUnderAnAddressLimit(t *testing.T) {
	if testkit.Sanitized {
		testkit.Lacks(t, testkit.Unsanitized, "a sanitizer needs address space of its own")
	}
	if !testkit.Confined(t) {
		return
	}
	const size = 256 * mib
	runtime.GOMAXPROCS(2)
	head := raw(fmt.Sprintf(`{"a":{"dtype":"U8","shape":[%d],"data_offsets":[0,%[1]d]}}`, size), 0)
	path, h := testkit.File(t, append(head, 7)), hostHandle(t)
	check(t, os.Truncate(path, int64(len(head))+size))
	limitTo := func(more int) func() {
		return testkit.Limit(t, unix.RLIMIT_AS, uint64(testkit.Status(t, "VmSize")<<10+more))
	}

	restore := limitTo(size + 20*mib)
	_, err := Load(t.Context(), h, path, nil)
	testkit.Fails(t, err, syscall.ENOMEM)
	restore()

	defer limitTo(size + 500*mib)()
	for range 3 {
		m, err := Load(t.Context(), h, path, nil)
		check(t, err)
		kept := m.Tensors[0].Host[:2]
		if kept[0] != 7 {
			t.Fatalf("the tensor starts with %v", kept)
		}
		check(t, m.Free())
		// The slice keeps the model's memory, which then is not there for another.
		kept[0] = 8
		if _, err := Load(t.Context(), h, path, nil); !errors.Is(err, syscall.ENOMEM) || kept[0] != 8 {
			t.Fatalf("beside a slice of a freed model, which now has %v, a load gave %v", kept, err)
		}
	}
}

func TestIndexBeyondItsLimitIsRefusedUnread(t *testing.T) {
	name := put(t, t.TempDir(), indexName, []byte(`{"weight_map":{}`+strings.Repeat(" ", 100)))
	check(t, os.Truncate(name, 500_000_001))
	_, err := Inspect(name)
	testkit.Fails(t, err, ErrFormat, "the limit is 500000000")
}
