//go:build linux

package safetensors

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	stformat "github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/fusemount"
)

const (
	fileSuffix = stformat.FileSuffix
	singleName = "model" + fileSuffix
	indexName  = "model" + stformat.IndexSuffix
)

func TestAnIndexThatLoadWouldRefuseIsNotWritten(t *testing.T) {
	_, err := stformat.EncodeIndex([]stformat.File{{Name: "../outside", Slots: []stformat.Slot{{Info: Info{Name: "a"}}}}})
	testkit.Fails(t, err, fs.ErrInvalid, "could not be loaded again")
}

func TestSavesKeepTheirOrderUnderAnySpelling(t *testing.T) {
	on := side{T: t, host: hostHandle(t)}
	for _, spelling := range []string{"new/model/model.safetensors", "link", "link/model.safetensors", "link/../model/."} {
		root := t.TempDir()
		check(t, os.Symlink("new/model", root+"/link")) // which leads nowhere yet
		held, resume := holdAt(t, "sync")
		first := StartSave(held, on.host, root+"/new/model", byteTensors(1, 9), nil)
		overtook := onStep(t, func(string, string) error {
			select {
			case <-first.Done():
				return nil
			default:
				return errors.New("the later save began before the earlier one ended")
			}
		})
		second := StartSave(overtook, on.host, root+"/"+spelling, byteTensors(2, 9), nil)
		check(t, Save(t.Context(), on.host, root+"/other.safetensors", nil, nil)) // gives it the time to try
		resume()
		check(t, errors.Join(first.Wait(), second.Wait()))
		on.loads(root+"/new/model", nil, byteTensors(2, 9))
	}
}

// aclFor lets one more user read a file that is otherwise private.
func aclFor(user uint32) []byte {
	list := binary.LittleEndian.AppendUint32(nil, 2)
	for _, e := range [][3]uint32{{0x01, 6, ^uint32(0)}, {0x02, 4, user}, {0x04, 0, ^uint32(0)}, {0x10, 4, ^uint32(0)}, {0x20, 0, ^uint32(0)}} {
		list = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(list, e[0]|e[1]<<16), e[2])
	}
	return list
}

func TestNewWeightsInheritTheAccessOfTheOld(t *testing.T) {
	const attribute = "system.posix_acl_access"
	h, dir, owner := hostHandle(t), t.TempDir(), os.Getuid()
	check(t, Save(t.Context(), h, dir, byteTensors(1, 9, 9), &SaveOptions{MaxShardBytes: 9}))
	private := filepath.Join(dir, names(t, dir)[1])
	if err := unix.Setxattr(private, attribute, aclFor(777), 0); err != nil {
		testkit.Lacks(t, "acl", "%v", err)
	}
	if owner == 0 {
		owner = 1234
		check(t, os.Chown(private, owner, -1))
	}
	for _, limit := range []int64{9, 0, 9} {
		check(t, Save(t.Context(), h, dir, byteTensors(2, 9, 9), &SaveOptions{MaxShardBytes: limit}))
		for _, base := range slices.DeleteFunc(names(t, dir), stformat.IsIndex) {
			var stat syscall.Stat_t
			check(t, syscall.Stat(filepath.Join(dir, base), &stat))
			list := make([]byte, 100)
			n, err := unix.Getxattr(filepath.Join(dir, base), attribute, list)
			if err != nil || !bytes.Equal(list[:n], aclFor(777)) || stat.Mode&0o777 != 0o640 || int(stat.Uid) != owner {
				t.Errorf("%s has mode %o, owner %d, and another ACL or none (%v)", base, stat.Mode, stat.Uid, err)
			}
		}
	}
}

func TestAFileGetsItsFolderAndLosesDeadNeighbours(t *testing.T) {
	on, dir := side{T: t, host: hostHandle(t)}, t.TempDir()+"/a/b"
	check(t, Save(t.Context(), on.host, dir+"/step-1.safetensors", nil, nil))
	put(t, dir, ".step-2.safetensors.penstock-tmp0", []byte("dead"))
	check(t, Save(t.Context(), on.host, dir+"/step-3.safetensors", nil, nil))
	if left := names(t, dir); len(left) != 2 {
		t.Errorf("the folder has %q", left)
	}
}

func TestSavesFromTwoMachinesTakeTurns(t *testing.T) {
	on, m := side{T: t, host: hostHandle(t)}, fusemount.New(t, fusemount.Options{CachesLikeNFS: true})
	other, opts := m.Again().Dir, &SaveOptions{MaxShardBytes: 9}
	held, resume := holdAt(t, "rename")
	first := StartSave(held, on.host, m.Dir, byteTensors(1, 9, 9), opts)
	for !slices.ContainsFunc(names(t, m.Backing), func(name string) bool { return strings.HasPrefix(name, ".model") }) {
		time.Sleep(time.Millisecond)
	}
	ctx, stop := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer stop()
	testkit.Fails(t, Save(ctx, on.host, other, byteTensors(2, 9, 9), opts), context.DeadlineExceeded)
	second := StartSave(t.Context(), on.host, other, byteTensors(3, 9, 9), opts)
	resume()
	check(t, errors.Join(first.Wait(), second.Wait()))
	if on.loads(m.Backing, nil, byteTensors(3, 9, 9)); len(names(t, m.Backing)) != 3 {
		t.Errorf("the folder has %q", names(t, m.Backing))
	}
}

func TestMountsThatLackSomething(t *testing.T) {
	for words, lacking := range map[string]fusemount.Options{"no rename": {NoRename: true}, "only in order": {WriteInOrder: true}} {
		m := fusemount.New(t, lacking)
		testkit.Fails(t, Save(t.Context(), hostHandle(t), m.Dir, byteTensors(1, 9), nil), errors.ErrUnsupported, words)
		if left := names(t, m.Backing); len(left) > 0 {
			t.Errorf("the folder has %q", left)
		}
	}
}

func indexedShards(dir string) ([]string, error) {
	text, err := os.ReadFile(filepath.Join(dir, indexName))
	if err != nil {
		return nil, err
	}
	return stformat.IndexedShards(text)
}

// vLLM takes every *.safetensors, narrowed by the index if there is one.
func TestOnlyTheNewWeightsPassVLLMsRule(t *testing.T) {
	h, dir := hostHandle(t), foreignShards(t, t.TempDir(), byteTensors(1, 9, 9))
	for _, limit := range []int64{0, 0, 9, 0} {
		check(t, Save(t.Context(), h, dir, byteTensors(2, 9, 9), &SaveOptions{MaxShardBytes: limit}))
		listed, err := indexedShards(dir)
		check(t, err)
		if len(listed) != 1+min(int(limit), 1) || slices.Contains(listed, foreignShard(0, 2)) || limit == 0 && listed[0] != singleName {
			t.Errorf("the index lists %v", listed)
		}
		testkit.FileHolds(t, filepath.Join(dir, foreignShard(0, 2)), encode(t, byteTensors(1, 9)))
	}
}

// takenByVLLM returns the tensors of the files that pass that rule.
func takenByVLLM(on side, dir string) (all []Tensor) {
	listed, err := indexedShards(dir)
	for _, base := range names(on, dir) {
		if strings.HasSuffix(base, fileSuffix) && (errors.Is(err, fs.ErrNotExist) || slices.Contains(listed, base)) {
			m, err := Load(on.Context(), on.host, filepath.Join(dir, base), nil)
			check(on, err)
			all = append(all, m.Tensors...)
		}
	}
	return all
}

// What a step finds is what a kill before it would leave.
func TestVLLMsRuleGivesOneGenerationAtEveryStep(t *testing.T) {
	on := side{T: t, host: hostHandle(t)}
	for _, limits := range [][2]int64{{0, 1}, {1, 0}, {1, 1}, {0, 0}} {
		for failAt, steps := 1, 1; steps >= failAt-1; failAt++ {
			dir := t.TempDir()
			check(t, Save(t.Context(), on.host, dir, generation(1), &SaveOptions{MaxShardBytes: limits[0]}))
			before := names(t, dir)
			look := func(when string) {
				if taken := takenByVLLM(on, dir); !reflect.DeepEqual(taken, generation(1)) && !reflect.DeepEqual(taken, generation(2)) {
					t.Errorf("limits %v, failing at step %d: %s the folder has %q", limits, failAt, when, names(t, dir))
				}
			}
			steps = 0
			watched := onStep(t, func(what, _ string) error {
				look("before " + what)
				if steps++; steps == failAt {
					return syscall.EIO
				}
				return nil
			})
			err := Save(watched, on.host, dir, generation(2), &SaveOptions{MaxShardBytes: limits[1]})
			look("at the end")
			left := names(t, dir)
			if steps < failAt && (err != nil || len(left) != 1+2*int(limits[1])) || failAt <= 3 && !slices.Equal(left, before) {
				t.Errorf("limits %v, failing at step %d: the folder has %q after %v", limits, failAt, left, err)
			}
		}
	}
}

func TestFilesNamedForAnotherLibrary(t *testing.T) {
	on := side{T: t, host: hostHandle(t)}
	for _, c := range []struct{ name, variant, single, index string }{
		{"adapter_model", "", "adapter_model.safetensors", "adapter_model.safetensors.index.json"},
		{"diffusion_pytorch_model", "fp16", "diffusion_pytorch_model.fp16.safetensors", "diffusion_pytorch_model.safetensors.index.fp16.json"},
	} {
		dir := t.TempDir()
		put(t, dir, c.single, encode(t, byteTensors(9, 9, 9)))
		for seed, limit := range []int64{9, 9, 0} {
			want := byteTensors(uint64(seed), 9, 9)
			check(t, Save(t.Context(), on.host, dir, want, &SaveOptions{Name: c.name, Variant: c.variant, MaxShardBytes: limit}))
			on.loads(dir, &LoadOptions{Variant: c.variant}, want)
			if left := names(t, dir); limit == 0 && !slices.Equal(left, []string{c.single}) || limit > 0 && (len(left) != 3 || !slices.Contains(left, c.index)) {
				t.Errorf("the folder has %q", left)
			}
		}
	}
	for _, name := range []string{"../x", ".hidden", "x.safetensors", strings.Repeat("x", 300)} {
		testkit.Fails(t, Save(t.Context(), on.host, t.TempDir(), nil, &SaveOptions{Name: name}), fs.ErrInvalid, "Name")
	}
}

func TestAHostOnlySnapshot(t *testing.T) {
	on, dir, want := side{T: t, host: hostHandle(t)}, t.TempDir(), append(byteTensors(1, 9*mib, 3, 0), random(2, "wide", F32, 9))
	memory, err := on.host.Alloc(10 * mib)
	check(t, err)
	held, resume := holdAt(t, "create")
	sources := on.placed(want, 1)
	s := StartSave(held, on.host, dir, sources, &SaveOptions{HostSnapshot: memory})
	<-s.Released()
	scribble(t, sources)
	resume()
	check(t, errors.Join(s.Wait(), memory.Free()))
	on.loads(dir, &LoadOptions{Verify: VerifyAll}, want)
}

func TestSaveStream(t *testing.T) {
	want := append(byteTensors(1, 0, 300*kib, 5, 0, 70*kib), random(2, "wide", F32, 9), random(3, "last", U8, 0))
	var infos []Info
	var all []byte
	for _, x := range want {
		infos, all = append(infos, x.Info), append(all, x.Host...)
	}
	on, dir := side{T: t, gpu: gpuHandle(t)}, t.TempDir()
	save := func(data []byte, last error) error {
		return SaveStream(t.Context(), on.gpu, dir, infos, func(yield func([]Data, error) bool) {
			for part := range slices.Chunk(data, 99_999) {
				batch := []Data{on.place(part[:7]), {Host: slices.Clone(part[7:])}}
				if !yield(batch, nil) {
					return
				}
				clear(batch[1].Host)
			}
			yield(nil, last)
		}, &SaveOptions{MaxShardBytes: 310 * kib})
	}
	check(t, save(all, nil))
	before := names(t, dir)
	testkit.Fails(t, save(all[1:], nil), fs.ErrInvalid, `1 short of the end of tensor "wide"`)
	testkit.Fails(t, save(append(all, 0), nil), fs.ErrInvalid, "more bytes")
	testkit.Fails(t, save(all, syscall.EPIPE), syscall.EPIPE)
	if after := names(t, dir); !slices.Equal(before, after) {
		t.Errorf("the folder had %q, and has %q", before, after)
	}
	on.loads(dir, &LoadOptions{Verify: VerifyAll}, want)
}

func TestASingleFileThatIsOneShardOfTheOldModelIsNotWrittenOver(t *testing.T) {
	on, dir, old := side{T: t, host: hostHandle(t)}, t.TempDir(), generation(1)
	single := put(t, dir, singleName, encode(t, old[:1]))
	put(t, dir, "extra.safetensors", encode(t, old[1:]))
	put(t, dir, indexName, []byte(`{"weight_map":{"t0":"model.safetensors","t1":"extra.safetensors"}}`))
	watched := onStep(t, func(string, string) error {
		if listed, _ := indexedShards(dir); slices.Contains(listed, singleName) {
			testkit.FileHolds(t, single, encode(t, old[:1]))
		}
		return nil
	})
	check(t, Save(watched, on.host, dir, generation(2), nil))
	on.loads(dir, nil, generation(2))
}
