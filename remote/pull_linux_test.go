package remote_test

import (
	"bytes"
	"context"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/internal/core/digest"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/servers"
	"github.com/penstock-go/penstock/remote"
)

// inBothPlaces runs a test for the cache, which is the empty dir, and for a folder.
func inBothPlaces(t *testing.T, test func(t *testing.T, hub *servers.Hub, dir string)) {
	t.Run("cache", func(t *testing.T) { test(t, servers.StartHub(t), "") })
	t.Run("folder", func(t *testing.T) { test(t, servers.StartHub(t), t.TempDir()) })
}

func drafts(t *testing.T, dir string) []string {
	names, err := filepath.Glob(filepath.Join(dir, ".cache/penstock/*.incomplete"))
	if dir == "" {
		names, err = filepath.Glob(inCache("blobs/*.incomplete"))
	}
	check(t, err)
	return names
}

func TestPullFetchesOnlyWhatIsMissingOrDamaged(t *testing.T) {
	inBothPlaces(t, func(t *testing.T, hub *servers.Hub, dir string) {
		files := withExtras(tiny)
		files["twin.json"] = files["config.json"]
		hub.Commit("main", files)
		var done, total int64
		pulled := pulls(t, repo, dir, &remote.PullOptions{OnProgress: func(d, t int64) { done, total = d, t }}, files)
		if done != total || total < pulled.FetchedBytes || pulled.FetchedBytes < int64(2*len(files[first])) {
			t.Errorf("the progress ended at %d of %d, with %d fetched", done, total, pulled.FetchedBytes)
		}
		for _, content := range [][]byte{nil, files[first][:100], bytes.ToUpper(files[first])[:len(files[first])]} {
			if content != nil {
				check(t, os.WriteFile(filepath.Join(pulled.Dir, first), content, 0o644))
				check(t, os.Chtimes(filepath.Join(pulled.Dir, first), time.Time{}, time.Now().Add(time.Second)))
			}
			if got := pulls(t, repo, dir, nil, files).FetchedBytes; got != int64(min(len(content), 1)*len(files[first])) {
				t.Errorf("%d bytes were fetched for a file that had %d", got, len(content))
			}
		}
	})
}

func TestAFailedPullLeavesTheOldVersion(t *testing.T) {
	inBothPlaces(t, func(t *testing.T, hub *servers.Hub, dir string) {
		old := hub.Commit("main", tiny.Files)
		pulled := pulls(t, repo, dir, nil, tiny.Files)
		hub.Commit("main", model.Files)
		hub.Set(servers.HubRules{BeforeCDN: func(w http.ResponseWriter, r *http.Request) bool {
			damaged := strings.Contains(r.URL.Path, servers.SHA256(model.Files[first]))
			if damaged {
				servers.Flip(hub.Blobs, 1<<20).ServeHTTP(w, r)
			}
			return damaged
		}})
		_, err := remote.Pull(t.Context(), repo, dir, nil)
		testkit.Fails(t, err, digest.ErrMismatch, first)
		for name, content := range tiny.Files {
			testkit.FileHolds(t, filepath.Join(pulled.Dir, name), content)
		}
		if dir == "" {
			testkit.FileHolds(t, inCache("refs/main"), []byte(old))
		}
		hub.Set(servers.HubRules{})
		if pulls(t, repo, dir, nil, model.Files); len(drafts(t, dir)) > 0 {
			t.Errorf("%q are left", drafts(t, dir))
		}
	})
}

// pullVariable makes the test binary pull into the folder that it names, after a "=".
const pullVariable = "PENSTOCK_TEST_PULL"

func init() {
	if dir, ok := strings.CutPrefix(os.Getenv(pullVariable), "="); ok {
		_, _ = remote.Pull(context.Background(), repo, dir, nil)
		os.Exit(0)
	}
}

// halfSent makes the CDN stop at the middle of each file, for as long as the client stays.
func halfSent(hub *servers.Hub, size int) {
	hub.Set(servers.HubRules{BeforeCDN: func(w http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Range") == "bytes=0-4095" {
			return false
		} else if isData(r) {
			servers.Stall.Serve(w, r, nil, 0)
		}
		servers.StalledBody.Serve(w, r, hub.Blobs, size/2)
		return true
	}})
}

// startPull returns a process that has recorded a part of each of the model's shards.
func startPull(t *testing.T, hub *servers.Hub, dir string) (kill func()) {
	size := len(model.Files[first])
	halfSent(hub, size)
	child := exec.Command(os.Args[0])
	child.Env = append(os.Environ(), pullVariable+"=="+dir)
	check(t, child.Start())
	kill = sync.OnceFunc(func() {
		check(t, child.Process.Kill())
		_ = child.Wait()
	})
	t.Cleanup(kill)
	for recorded, began := 0, time.Now(); recorded < 2; time.Sleep(10 * time.Millisecond) {
		recorded = 0
		for _, name := range drafts(t, dir) {
			if info, err := os.Stat(name); err == nil && info.Size() > int64(size) {
				recorded++
			}
		}
		if time.Since(began) > time.Minute {
			t.Fatal("the pull records nothing")
		}
	}
	return kill
}

func TestAKilledPullIsResumed(t *testing.T) {
	for _, damage := range []bool{false, true} {
		inBothPlaces(t, func(t *testing.T, hub *servers.Hub, dir string) {
			hub.Commit("main", model.Files)
			startPull(t, hub, dir)()
			for _, name := range drafts(t, dir) {
				if file, err := os.OpenFile(name, os.O_WRONLY, 0); damage && err == nil {
					_, err = file.WriteAt([]byte("rot"), 1)
					check(t, err)
				} else {
					check(t, file.Close())
				}
			}
			hub.Set(servers.HubRules{})
			fetched := pulls(t, repo, dir, nil, model.Files).FetchedBytes
			if !damage && fetched > int64(2*len(model.Files[first])-1<<20+1000) || len(drafts(t, dir)) > 0 {
				t.Errorf("%d bytes were fetched, and %q are left", fetched, drafts(t, dir))
			}
		})
	}
}

// Deleting the locks has the effect of a file system on which each machine has its own.
func TestTwoMachinesShareACache(t *testing.T) {
	inBothPlaces(t, func(t *testing.T, hub *servers.Hub, dir string) {
		hub.Commit("main", model.Files)
		kill := startPull(t, hub, dir)
		check(t, os.RemoveAll(inCache("../.locks")))
		if dir != "" {
			check(t, os.Remove(filepath.Join(dir, ".cache/penstock/lock")))
		}
		other := servers.Start(t, servers.Proxy(t, hub.URL))
		hub.Set(servers.HubRules{})
		pulls(t, repo, dir, &remote.PullOptions{Options: remote.Options{Endpoint: other.URL}}, model.Files)
		kill()
		pulls(t, repo, dir, nil, model.Files)
	})
}

func TestPullsAtOnceFetchOnce(t *testing.T) {
	inBothPlaces(t, func(t *testing.T, hub *servers.Hub, dir string) {
		hub.Commit("main", model.Files)
		var all errgroup.Group
		var fetched atomic.Int64
		for range 4 {
			all.Go(func() error {
				pulled, err := remote.Pull(t.Context(), repo, dir, nil)
				if err == nil {
					fetched.Add(pulled.FetchedBytes)
				}
				return err
			})
		}
		check(t, all.Wait())
		if fetched.Add(pulls(t, repo, dir, nil, model.Files).FetchedBytes) != int64(2*len(model.Files[first])+len(model.Files[servers.Index])) {
			t.Errorf("%d bytes were fetched", fetched.Load())
		}
	})
}

func TestACacheWithoutLinksOrLocks(t *testing.T) {
	if !testkit.Confined(t) {
		return
	}
	testkit.Forbid(t, syscall.ENOSYS, unix.SYS_FLOCK, unix.SYS_SYMLINKAT)
	hub := servers.StartHub(t)
	commit := hub.Commit("main", withExtras(tiny))
	loads(t, repo, filling, tiny)
	cached(t, commit, tiny)
	check(t, os.Truncate(inCache("snapshots", commit, first), 100))
	pulls(t, repo, "", nil, withExtras(tiny))
	locks, _ := filepath.Glob(inCache("../.locks/*/*"))
	if again := pulls(t, repo, "", nil, withExtras(tiny)); again.FetchedBytes > 0 || len(locks)+len(blobs(t)) > 0 {
		t.Errorf("%d bytes were fetched again, and %q and %q are left", again.FetchedBytes, locks, blobs(t))
	}
	t.Setenv("HF_HUB_OFFLINE", "1")
	loads(t, repo, nil, tiny)
}

func TestPullChecksForRoomFirst(t *testing.T) {
	if !testkit.ConfinedWithMounts(t) {
		return
	}
	hub, _ := hubWith(t, servers.NewModel(1, 3, 3, 1024, 1024))
	disk := testkit.SmallDisk(t, "tmpfs")
	for _, dir := range []string{"", filepath.Join(disk, "new/folder")} {
		_, err := remote.Pull(t.Context(), repo, dir, &remote.PullOptions{Options: remote.Options{CacheDir: filepath.Join(disk, "hub")}})
		testkit.Fails(t, err, syscall.ENOSPC, "need 9.0 MiB", "8.0 MiB free")
	}
	if sent := hub.CDN.Sent.Load(); sent > 64<<10 {
		t.Errorf("%d bytes were fetched", sent)
	}
}

func TestAPullWithoutTheHub(t *testing.T) {
	hub, commit := hubWith(t, tiny)
	loads(t, repo, filling, tiny)
	hub.Set(answering("/", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	_, err := remote.Pull(t.Context(), repo, "", nil) // what else the model has is unknown
	testkit.Fails(t, err, fs.ErrNotExist, "401")
	hub.Set(servers.HubRules{})
	pulls(t, repo, "", nil, tiny.Files)
	hub.Close()
	pulls(t, repo, "", nil, tiny.Files)
	check(t, os.Truncate(inCache("snapshots", commit, first), 100))
	_, err = remote.Pull(t.Context(), repo, "", nil)
	testkit.Fails(t, err, digest.ErrMismatch, first, "cannot connect")
}

func TestPullIntoAFolderOfAnotherVersion(t *testing.T) {
	hub, dir := servers.StartHub(t), t.TempDir()
	single := map[string][]byte{"model.safetensors": tiny.Files[first], "chat_template.jinja": []byte("old"), "edited.txt": []byte("theirs")}
	hub.Commit("main", single)
	pulls(t, repo, dir, nil, single)
	mine := map[string][]byte{"edited.txt": []byte("mine now"), "notes.txt": []byte("mine"), "config.json": []byte("mine")}
	for name, content := range mine {
		check(t, os.WriteFile(filepath.Join(dir, name), content, 0o644))
	}
	hub.Commit("main", withExtras(tiny))
	_, err := remote.Pull(t.Context(), repo, dir, nil)
	testkit.Fails(t, err, fs.ErrExist, "config.json", "would be overwritten")
	pulls(t, repo, dir, &remote.PullOptions{Exclude: []string{"config.json", "sub/"}}, tiny.Files)
	maps.Copy(mine, tiny.Files)
	got := filesIn(t, dir)
	maps.DeleteFunc(got, func(name string, _ []byte) bool { return strings.HasPrefix(name, ".cache/") })
	if !maps.EqualFunc(got, mine, bytes.Equal) {
		t.Errorf("the folder has %d files, and should have %d", len(got), len(mine))
	}
}

func TestPullFromAWebServer(t *testing.T) {
	files := maps.Clone(tiny.Files)
	files["config.json"], files["tokenizer.json"] = []byte("{}"), []byte("[]")
	served := servers.NewFiles(servers.Model{Files: files}.Under("m/"))
	var replace atomic.Bool
	server := servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if served.ServeHTTP(w, r); replace.Load() && r.Header.Get("Range") != "bytes=0-4095" {
			served.Put("m/config.json", []byte("[1]"))
		}
	}))
	for _, path := range []string{"/m", "/m/" + servers.Index, "/m/" + first} {
		want := maps.Clone(files)
		if path == "/m/"+first {
			delete(want, servers.Index)
		}
		dir := t.TempDir()
		if pulls(t, server.URL+path, dir, nil, want); pulls(t, server.URL+path, dir, nil, want).FetchedBytes > 0 {
			t.Errorf("%s was fetched twice", path)
		}
	}
	for address, opts := range map[string]*remote.PullOptions{"/none": nil, "/m": {Include: []string{"*.onnx"}}} {
		_, err := remote.Pull(t.Context(), server.URL+address, t.TempDir(), opts)
		testkit.Fails(t, err, fs.ErrNotExist)
	}
	replace.Store(true)
	dir := t.TempDir()
	_, err := remote.Pull(t.Context(), server.URL+"/m", dir, nil)
	if testkit.Fails(t, err, remote.ErrChanged, "config.json"); len(filesIn(t, dir)) > 1+len(drafts(t, dir)) {
		t.Error("files of two versions were published")
	}
}

func TestPullRefusesAnIndexThatLeavesItsFolder(t *testing.T) {
	outer := t.TempDir()
	server := servers.Start(t, servers.NewFiles(map[string][]byte{
		"m/" + servers.Index: []byte(`{"weight_map":{"w":"../x.safetensors"}}`), "x.safetensors": {1},
	}))
	_, err := remote.Pull(t.Context(), server.URL+"/m/", filepath.Join(outer, "m"), nil)
	if testkit.Fails(t, err, fs.ErrInvalid, "../x.safetensors"); len(filesIn(t, outer)) > 0 {
		t.Error("something was written")
	}
}
