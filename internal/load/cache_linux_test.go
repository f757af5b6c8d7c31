package load

import (
	"fmt"
	"testing"
	"testing/fstest"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tensor"
	"github.com/penstock-go/penstock/internal/testkit"
)

func TestOnlyAModelThatFitsTheCgroupIsCached(t *testing.T) {
	testkit.NeedDirectIO(t)
	const mib, size = 1 << 20, 8 << 20
	data := testkit.Random(1, size)
	name := testkit.File(t, data)
	to, err := target.New(false, gds.Config{})
	testkit.Check(t, err)
	defer func() { testkit.Check(t, to.Close()) }()
	defer func() { cacheRoom = recentCacheRoom }()
	// The tensor in host memory takes as much again as its file.
	for sharedBytes, fits := range map[int]bool{0: true, 16 * mib: false} {
		root := fstest.MapFS{
			"proc/self/cgroup":          {Data: []byte("0::/\n")},
			"sys/fs/cgroup/memory.max":  {Data: fmt.Appendln(nil, 32*mib)},
			"sys/fs/cgroup/memory.stat": {Data: fmt.Appendln(nil, "shmem", sharedBytes)},
		}
		cacheRoom = func() int64 { return hostmem.CacheRoom(root) }
		file, err := storage.FS{}.Open(name)
		testkit.Check(t, err)
		defer file.Close()
		entry := tensor.Entry{Info: tensor.Info{Name: "w", DType: tensor.U8, Shape: []int64{size}}}
		entry.Pieces = []tensor.Piece{{Box: tensor.Whole(entry.Shape), Size: size}}
		plan, err := NewPlan([]Selected{{Tensor: tensor.Tensor{Info: entry.Info}, Entry: &entry, OnHost: true, Start: []int64{0}}}, Rules{})
		testkit.Check(t, err)
		testkit.Evict(t, name)
		_, err = plan.Load(t.Context(), Run{Files: []*storage.Object{file}, To: to}, nil)
		testkit.Check(t, err)
		testkit.SameBytes(t, "w", plan.Tensors[0].Host, data)
		if cached := testkit.Resident(t, name); cached == size != fits || cached < mib == fits {
			t.Errorf("beside %d bytes of shared memory, the load left %d bytes in the cache", sharedBytes, cached)
		}
	}
}
