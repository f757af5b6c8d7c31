//go:build linux

package safetensors

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/testkit"
)

// onStep returns a context whose saves call step before each change to a folder.
func onStep(t *testing.T, step func(what, name string) error) context.Context {
	return context.WithValue(t.Context(), stepKey{}, step)
}

type stepKey struct{}

func init() {
	openStore = func(ctx context.Context, address string) (storage.Store, error) {
		store, err := storage.OpenStore(ctx, address)
		if step, ok := ctx.Value(stepKey{}).(func(what, name string) error); ok && err == nil {
			store.(*storage.Folder).Disk.Before = func(what, name string) error {
				if storage.IsLease(name) {
					return nil
				}
				return step(what, name)
			}
		}
		return store, err
	}
}

// holdAt stops the saves of its context at a kind of step until resume is called.
func holdAt(t *testing.T, kind string) (held context.Context, resume func()) {
	gate := make(chan struct{})
	held = onStep(t, func(what, _ string) error {
		if what == kind {
			<-gate
		}
		return nil
	})
	resume = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(resume)
	return held, resume
}

func TestSaveFromEveryKindOfMemory(t *testing.T) {
	want := append(byteTensors(1, 3, 0, 2*mib+1, 4097, 5), random(2, "wide \"<\n", F64, 33), random(3, "half", BF16))
	eachTarget(t, func(on side) {
		for i, limit := range []int64{0, mib, 0, mib} {
			dir := filepath.Join(on.TempDir(), "new/folder")
			opts := &SaveOptions{MaxShardBytes: limit, Metadata: map[string]string{"k": "é"}}
			check(on, on.startSave(on.Context(), dir, on.placed(want, 1+i/2), opts).Wait())
			on.loads(dir, nil, want)
			c, err := Inspect(dir)
			check(on, err)
			if files := names(on, dir); len(files) != []int{1, 4}[i%2] || !maps.Equal(c.Metadata, map[string]string{"k": "é", "format": "pt"}) {
				on.Errorf("saved %q with %q", files, c.Metadata)
			}
			for j, e := range c.Tensors {
				if e.Offset%int64(e.DType.Bits()/8) != 0 || (j == 0 || e.File != c.Tensors[j-1].File) && e.Offset%4096 != 0 {
					on.Errorf("%+v is not aligned", e)
				}
			}
		}
		empty := filepath.Join(on.TempDir(), "empty.safetensors")
		check(on, on.startSave(on.Context(), empty, nil, nil).Wait())
		on.loads(empty, nil, nil)
	})
}

func scribble(t testing.TB, tensors []Tensor) {
	for _, x := range tensors {
		if clear(x.Host); x.GPU != nil {
			check(t, x.GPU.CopyFrom(make([]byte, x.GPU.Len())))
			check(t, x.GPU.Free())
		}
	}
}

func TestReleasedComesBeforeDone(t *testing.T) {
	eachTarget(t, func(on side) {
		want, path := byteTensors(1, mib, 99), filepath.Join(on.TempDir(), "a.safetensors")
		sources := on.placed(want, 1)
		held, resume := holdAt(on.T, "sync")
		s := on.startSave(held, path, sources, nil)
		<-s.Released()
		scribble(on, sources)
		select {
		case <-s.Done():
			on.Fatalf("done before the sync: %v", s.Wait())
		default:
		}
		resume()
		check(on, s.Wait())
		on.loads(path, nil, want)
	})
}

func TestSnapshotReleasesBeforeAnyWrite(t *testing.T) {
	on, dirs := side{T: t, gpu: gpuHandle(t)}, []string{t.TempDir(), t.TempDir()}
	snapshot, err := on.gpu.AllocHost(2 * mib)
	check(t, err)
	t.Cleanup(func() { check(t, snapshot.Free()) })
	opts := &SaveOptions{Snapshot: snapshot, MaxShardBytes: mib}
	held, resume := holdAt(t, "create")
	sources, later := on.placed(byteTensors(1, mib, 99, 0, 7), 2), on.placed(byteTensors(2, mib, 5), 1)
	first := StartSave(held, on.gpu, dirs[0], sources, opts)
	<-first.Released()
	scribble(t, sources)
	second := StartSave(held, on.gpu, dirs[1], later, opts)
	testkit.Fails(t, later[0].GPU.Free(), syscall.EBUSY)
	resume()
	check(t, first.Wait())
	check(t, second.Wait())
	on.loads(dirs[0], nil, byteTensors(1, mib, 99, 0, 7))
	on.loads(dirs[1], nil, byteTensors(2, mib, 5))
	testkit.Fails(t, Save(t.Context(), on.gpu, dirs[0], byteTensors(3, 3*mib), opts), fs.ErrInvalid, "room for")

	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			if err := Save(t.Context(), on.gpu, dirs[0], byteTensors(4, 9), opts); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	on.loads(dirs[0], nil, byteTensors(4, 9))
}

func TestOverlappingSavesLandInOrder(t *testing.T) {
	on, dir := side{T: t, host: hostHandle(t)}, t.TempDir()
	held, resume := holdAt(t, "rename")
	ctx, cancel := context.WithCancel(t.Context())
	slow := StartSave(held, on.host, dir, byteTensors(1, mib, mib), &SaveOptions{MaxShardBytes: 1})
	dropped := StartSave(ctx, on.host, dir, byteTensors(2, 1), nil)
	last := StartSave(t.Context(), on.host, dir+"/", byteTensors(3, 1), nil)
	cancel()
	testkit.Fails(t, dropped.Wait(), context.Canceled)
	<-dropped.Released()
	resume()
	check(t, last.Wait())
	check(t, slow.Wait())
	on.loads(dir, nil, byteTensors(3, 1))
}

func TestBadSavesTouchNothing(t *testing.T) {
	h, dir, ok := hostHandle(t), t.TempDir(), byteTensors(1, 4)
	for cause, tensors := range map[string][]Tensor{
		"twice":         {ok[0], ok[0]},
		"reserved":      {random(1, "__metadata__", U8)},
		"not UTF-8":     {random(1, "\xff", U8)},
		"unknown dtype": {random(1, "a", "F7")},
		"negative":      {random(1, "a", U8, -1)},
		"but it has 4":  {{Info: Info{Name: "a", DType: F32, Shape: []int64{4}}, Data: ok[0].Data}},
	} {
		testkit.Fails(t, Save(t.Context(), h, dir+"/new", tensors, nil), fs.ErrInvalid, cause)
	}
	testkit.Fails(t, Save(t.Context(), h, dir+"/a.safetensors", ok, &SaveOptions{MaxShardBytes: 1}), fs.ErrInvalid, "need a folder")
	testkit.Fails(t, Save(t.Context(), h, dir+"/"+indexName, ok, nil), fs.ErrInvalid, "name a folder")
	if left := names(t, dir); len(left) > 0 {
		t.Errorf("left %q", left)
	}
}

func TestOrderOfSyncsAndRenames(t *testing.T) {
	h, dir := hostHandle(t), t.TempDir()
	var log string
	logged := onStep(t, func(what, name string) error {
		kind := map[string]string{singleName: "single", indexName: "index", filepath.Base(dir): "dir"}[filepath.Base(name)]
		if _, err := os.Stat(name); what == "create" || kind == "" && what == "sync" && err == nil {
			kind = "draft"
		} else if kind == "" {
			kind = "shard"
		}
		log += fmt.Sprintf("%s %s, ", what, kind)
		return nil
	})
	file := func(kind string) string { return "create draft, sync draft, rename " + kind + ", sync dir, " }
	shards, sweep := file("shard")+file("shard")+file("index"), "sync dir, remove shard, remove shard, "
	for i, want := range []string{
		file("single") + "sync dir, ",
		file("index") + shards + "remove single, sync dir, ",
		shards + "sync dir, " + sweep,
		"create draft, " + file("single") + "sync draft, rename index, sync dir, sync dir, " + sweep + "sync dir, remove index, ",
	} {
		log = ""
		check(t, Save(logged, h, dir, byteTensors(1, 9, 9), &SaveOptions{MaxShardBytes: []int64{0, 9, 9, 0}[i]}))
		if log != want {
			t.Errorf("save %d:\n got %s\nwant %s", i, log, want)
		}
	}
}
