package remote_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/gguffile"
	"github.com/penstock-go/penstock/internal/testkit/servers"
	"github.com/penstock-go/penstock/remote"
)

// flipOnCDN damages one byte of a file.
func flipOnCDN(hub *servers.Hub, content []byte, off int) {
	hub.Set(servers.HubRules{BeforeCDN: func(w http.ResponseWriter, r *http.Request) bool {
		ours := strings.Contains(r.URL.Path, servers.SHA256(content))
		if ours {
			servers.Flip(hub.Blobs, off).ServeHTTP(w, r)
		}
		return ours
	}})
}

// unverified loads the repository by Load or by Tensors. It wipes each tensor that it is given, as a caller may.
func unverified(t *testing.T, h weights.Handle, iterate bool, opts weights.LoadOptions) (n int64, err error) {
	wipe := func(x weights.Tensor) error {
		if clear(x.Host); x.GPU != nil {
			return x.GPU.CopyFrom(make([]byte, x.GPU.Len()))
		}
		return nil
	}
	if !iterate {
		opts.OnTensor = wipe
		m, err := weights.Load(t.Context(), h, repo, &opts)
		if err != nil {
			return 0, err
		}
		return m.Unverified, m.Free()
	}
	opts.ReadAheadBytes = 1 << 20
	for x, err := range weights.Tensors(t.Context(), h, repo, &opts) {
		if err != nil {
			return 0, err
		}
		n += x.Unverified
		check(t, errors.Join(wipe(x.Tensor), x.Free()))
	}
	return n, nil
}

func cutInto(dim int, bounds ...[2]int64) func(weights.Info) ([]weights.Part, error) {
	return func(x weights.Info) (parts []weights.Part, _ error) {
		for i, b := range bounds {
			parts = append(parts, weights.Part{Name: fmt.Sprint(x.Name, ".", i), Slice: &weights.Slice{Dim: dim, Start: b[0], End: b[1]}})
		}
		return parts, nil
	}
}

func TestEveryWayToReadAWholeFileIsVerified(t *testing.T) {
	hub, _ := hubWith(t, model)
	content, random := model.Files[first], rand.New(rand.NewPCG(1, 1))
	for memory, h := range map[string]weights.Handle{"host": hostHandle(t), "GPU": gpuHandle(t)} {
		padded := func(x weights.Info) (d weights.Data, err error) {
			d.Strides = []int64{1100, 1}
			if gpu, ok := h.(*gds.Handle); ok {
				d.GPU, err = gpu.Alloc(512 * 1100)
				t.Cleanup(func() { check(t, d.GPU.Free()) })
			} else {
				d.Host = make([]byte, x.Shape[0]*1100)
			}
			return d, err
		}
		for way, opts := range map[string]weights.LoadOptions{
			"plain":             {},
			"rows out of order": {Parts: cutInto(0, [2]int64{300, 512}, [2]int64{0, 300})},
			"rows that overlap": {Parts: cutInto(0, [2]int64{0, 400}, [2]int64{100, 512})},
			"a row left out":    {Parts: cutInto(0, [2]int64{301, 512}, [2]int64{0, 300})},
			"columns":           {Parts: cutInto(1, [2]int64{700, 1024}, [2]int64{0, 10}, [2]int64{10, 700})},
			"padded memory":     {Into: padded},
		} {
			for _, iterate := range []bool{false, true} {
				opts.Verify = weights.VerifyAll
				hub.Set(servers.HubRules{})
				if n, err := unverified(t, h, iterate, opts); n != 0 || err != nil {
					t.Fatalf("%s, %s: %d bytes are unverified: %v", memory, way, n, err)
				}
				opts.Verify = weights.VerifyAuto
				flipOnCDN(hub, content, 1000+random.IntN(len(content)-1000))
				_, err := unverified(t, h, iterate, opts)
				testkit.Fails(t, err, weights.ErrChecksum, first, servers.SHA256(content))
			}
		}
	}
}

func TestAPartOfAFileCountsAsUnverified(t *testing.T) {
	hub, _ := hubWith(t, model)
	h := hostHandle(t)
	for want, opts := range map[int64]weights.LoadOptions{
		6 << 20:         {Verify: weights.VerifyNone},
		3 << 20:         {Slice: weights.Shard(1, 0, 2)},
		3 << 19:         {Slice: weights.Shard(0, 1, 4)},
		3<<20 - 512<<10: {Filter: func(x weights.Info) bool { return x.Name != "s1.t0" }},
	} {
		if n, err := unverified(t, h, false, opts); n != want || err != nil {
			t.Errorf("%d bytes are unverified, and not %d: %v", n, want, err)
		}
	}
	_, err := unverified(t, h, false, weights.LoadOptions{Slice: weights.Shard(0, 0, 2), Verify: weights.VerifyAll})
	testkit.Fails(t, err, fs.ErrInvalid, "reads all of the file")
	flipOnCDN(hub, model.Files[first], 5000)
	_, err = unverified(t, h, false, weights.LoadOptions{Verify: weights.VerifyNone})
	check(t, err)
}

// Reading a GGUF header fetches some bytes of the first tensor too, and the load fetches those again.
func TestTheHashIsOfTheBytesThatWereUsed(t *testing.T) {
	data := testkit.Random(8, 4*100_001)
	content := gguffile.File{
		Keys:    []gguffile.Key{{Name: "tokens", Value: slices.Repeat([]string{"token"}, 10_000)}},
		Tensors: []gguffile.Tensor{{Name: "w", Shape: []int64{100_001}, Data: data}},
	}.Bytes()
	hub := servers.StartHub(t)
	hub.Commit("main", map[string][]byte{"m-Q8_0.gguf": content, "m-Q4_0.gguf": nil})
	start, h := bytes.Index(content, data), hostHandle(t)
	for off, inHeaderRead := range map[int]bool{bytes.LastIndex(content[:start], []byte("token")): true, start + 1: false, len(content) - 1: false} {
		if flipOnCDN(hub, content, off); !inHeaderRead {
			hub.Set(servers.HubRules{})
		}
		src, err := weights.Open(t.Context(), repo+":q8_0", nil)
		check(t, err)
		if flipOnCDN(hub, content, off); inHeaderRead {
			hub.Set(servers.HubRules{})
		}
		_, err = src.Load(t.Context(), h, nil)
		testkit.Fails(t, errors.Join(err, src.Close()), weights.ErrChecksum)
	}
}

func TestAnIndexIsVerified(t *testing.T) {
	for _, m := range []servers.Model{tiny, servers.NewModel(1, 2, 200, 1, 1)} { // within the first request, and beyond it
		hub, _ := hubWith(t, m)
		plain := servers.Proxy(t, hub.URL)
		damaging := servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, servers.Index) {
				servers.Flip(plain, bytes.LastIndex(m.Files[servers.Index], []byte("2-of"))).ServeHTTP(w, r)
			} else {
				plain.ServeHTTP(w, r)
			}
		}))
		_ = fails(t, repo, &remote.Options{Endpoint: damaging.URL}, weights.ErrChecksum, "Git id")
	}
}

func TestACachedFileIsHashedUnlessPenstockHasVerifiedIt(t *testing.T) {
	_, commit := hubWith(t, model)
	pulls(t, repo, "", nil, model.Files)
	h, blob := hostHandle(t), inCache("snapshots", commit, first)
	if n, err := unverified(t, h, false, weights.LoadOptions{}); n != 6<<20 || err != nil {
		t.Errorf("%d bytes are unverified: %v", n, err)
	}
	info, err := os.Stat(blob)
	check(t, err)
	damaged := slices.Clone(model.Files[first])
	damaged[1<<20]++
	check(t, os.WriteFile(blob, damaged, 0o644))
	check(t, os.Chtimes(blob, time.Time{}, info.ModTime().Add(time.Second)))
	_ = fails(t, repo, nil, weights.ErrChecksum, first, "penstock pull")

	check(t, os.Chtimes(blob, time.Time{}, info.ModTime())) // as when the disk has done it
	_, err = unverified(t, h, false, weights.LoadOptions{Verify: weights.VerifyAll})
	testkit.Fails(t, err, weights.ErrChecksum, first)
	pulls(t, repo, "", &remote.PullOptions{Recheck: true}, model.Files)
}

func TestShardsOfTwoVersionsAreNotMixed(t *testing.T) {
	// The shards fit in the first request, so that no later answer shows the change.
	old, next := servers.NewModel(1, 2, 1, 8, 8), servers.NewModel(2, 2, 1, 8, 8)
	second := servers.Shard(2, 2)
	loadAcross := func(t *testing.T, address string, update func()) {
		fsys, name := open(t, address, nil)
		_, err := fsys.Stat(first)
		check(t, err)
		update()
		_, err = servers.Load(t.Context(), fsys, name, nil)
		testkit.Fails(t, err, remote.ErrChanged)
	}
	t.Run("the files are replaced", func(t *testing.T) {
		files := servers.NewFiles(old.Files)
		loadAcross(t, servers.Start(t, files).URL, func() {
			files.Put(first, next.Files[first])
			files.Put(second, next.Files[second])
		})
	})
	t.Run("a redirect moves on", func(t *testing.T) {
		both := old.Under("v0/")
		maps.Copy(both, next.Under("v1/"))
		store := servers.Start(t, servers.NewFiles(both))
		var version atomic.Int32
		latest := servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, fmt.Sprint(store.URL, "/v", version.Load(), r.URL.Path), http.StatusFound)
		}))
		loadAcross(t, latest.URL, func() { version.Add(1) })
	})
	t.Run("a branch moves on", func(t *testing.T) {
		hub, _ := hubWith(t, old)
		loadAcross(t, hub.URL+"/"+servers.Repo+"/resolve/main/", func() { hub.Commit("main", next.Files) })
	})
	t.Run("the index changes during the load", func(t *testing.T) {
		files := servers.NewFiles(old.Files)
		_, err := tryLoad(t, servers.Start(t, files).URL, nil, &weights.LoadOptions{Filter: func(weights.Info) bool {
			files.Put(servers.Index, append(slices.Clone(old.Files[servers.Index]), ' '))
			return true
		}})
		testkit.Fails(t, err, remote.ErrChanged, servers.Index)
	})
}

func TestAChangeThatNoHeaderShows(t *testing.T) {
	versions := [][]byte{model.Files[first], slices.Clone(model.Files[first])}
	versions[1][1<<20]++
	var version atomic.Int32
	var modified atomic.Pointer[time.Time]
	server := servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", *modified.Load(), bytes.NewReader(versions[version.Load()]))
	}))
	h := hostHandle(t)
	t.Run("there is no validator", func(t *testing.T) {
		modified.Store(&time.Time{})
		fsys, name := open(t, server.URL+"/"+first, nil)
		_, err := fs.ReadFile(fsys, name) // as a part of the load would, just before the change
		check(t, err)
		version.Store(1)
		_, err = weights.Load(t.Context(), h, name, &weights.LoadOptions{FS: fsys})
		testkit.Fails(t, err, remote.ErrChanged, "second reading")
	})
	t.Run("the date is of this second", func(t *testing.T) {
		time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second)))
		modified.Store(new(time.Now()))
		src, err := weights.Open(t.Context(), server.URL+"/"+first, nil)
		check(t, err)
		modified.Store(new(time.Now()))
		_, err = src.Load(t.Context(), h, nil)
		testkit.Fails(t, errors.Join(err, src.Close()), remote.ErrChanged, "Last-Modified")
	})
}

func TestAnIndexBesideASingleFile(t *testing.T) {
	main, extra := servers.NewModel(1, 2, 1, 8, 8), servers.Shard(2, 2)
	for index, want := range map[string]struct {
		tensors int
		warning string
	}{
		`{"weight_map": {"s1.t0": "model.safetensors", "s2.t0": "mtp.safetensors"}}`:  {2, ""},
		`{"weight_map": {"s1.t0": "model.safetensors"}}`:                              {1, ""},
		`{"weight_map": {"s1.t0": "model.safetensors", "s2.t0": "gone.safetensors"}}`: {1, "lists tensors that the folder lacks"},
		`{"weight_map": {"s2.t0": "mtp.safetensors"}}`:                                {1, "lists other files"},
		`{"weight_map": `: {1, "is not valid"},
	} {
		files := map[string][]byte{"model.safetensors": main.Files[first], "mtp.safetensors": main.Files[extra], servers.Index: []byte(index)}
		got, err := weights.Inspect(t.Context(), servers.Start(t, servers.NewFiles(files)).URL, nil)
		check(t, err)
		if said := strings.Join(got.Warnings, ""); len(got.Tensors) != want.tensors || !strings.Contains(said, want.warning) || want.warning == "" && said != "" {
			t.Errorf("%s gave %d tensors, and %q", index, len(got.Tensors), said)
		}
	}
}
