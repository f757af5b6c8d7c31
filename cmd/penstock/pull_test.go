package main

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/servers"
)

func TestPull(t *testing.T) {
	m := servers.NewModel(1, 2, 2, 64, 1024)
	files := maps.Clone(m.Files)
	files["config.json"], files["pytorch_model.bin"] = []byte("{}"), []byte("the same again")
	hub := servers.StartHub(t)
	commit := hub.Commit("main", files)
	says(t, penstock(t, exitOK, "pull", "hf://"+servers.Repo), "Pulled 4 files", commit, "Every file has the hash", "Skipped 1 file, such as pytorch_model.bin")
	says(t, penstock(t, exitOK, "pull", "hf.co/"+servers.Repo), "Nothing had to be fetched")

	dir := filepath.Join(t.TempDir(), "new/folder")
	var report pullReport
	out := penstock(t, exitOK, "pull", "hf://"+servers.Repo, dir, "--include", "*.bin", "--include", "*.json", "--exclude", "model*", "--json")
	testkit.Check(t, json.Unmarshal([]byte(out), &report))
	if len(report.Files) != 2 || report.Path != dir || report.Commit != commit {
		t.Errorf("got %+v", report)
	}
	testkit.FileHolds(t, filepath.Join(dir, "pytorch_model.bin"), files["pytorch_model.bin"])

	web := servers.Start(t, servers.NewFiles(files))
	says(t, penstock(t, exitOK, "pull", web.URL+"/?key=hush", dir), "states no hash")
	says(t, penstock(t, exitFailure, "pull", web.URL+"/?key=hush"), "name a folder")
	t.Setenv("HF_HUB_OFFLINE", "1")
	for _, name := range []string{dir, "hf://" + servers.Repo} {
		says(t, penstock(t, exitOK, "load", name, "--device", "host", "--sha256"), servers.SHA256(m.Tensors["s2.t1"]))
	}
}

func TestADamagedMirror(t *testing.T) {
	content := servers.NewModel(1, 1, 2, 64, 1024).Files[servers.Shard(1, 1)]
	hub := servers.StartHub(t)
	hub.Commit("main", map[string][]byte{"model.safetensors": content})
	address, converted := "hf://"+servers.Repo+"/model.safetensors", filepath.Join(t.TempDir(), "m.safetensors")
	says(t, penstock(t, exitOK, "load", address, "--device", "host", "--verify", "all"), "every file has the one that its source states")
	damaged := slices.Clone(content)
	damaged[100_000]++
	hub.Blobs.Put(servers.SHA256(content), damaged)
	for _, args := range [][]string{{"load", "--device", "host"}, {"load", "--device", "host", "--raw"}, {"verify"}, {"convert", converted}, {"pull"}} {
		says(t, penstock(t, exitFailure, slices.Insert(args, 1, address)...), "SHA-256", servers.SHA256(damaged))
	}
	if _, err := os.Stat(converted); err == nil {
		t.Error("the wrong bytes got checksums")
	}
}

func TestPullUsage(t *testing.T) {
	servers.Isolate(t)
	t.Chdir(t.TempDir())
	penstock(t, exitUsage, "pull")
	says(t, penstock(t, exitUsage, "pull", "acme/tiny"), "hf://acme/tiny")
	says(t, penstock(t, exitUsage, "pull", "/models/tiny"), "no address")
	says(t, penstock(t, exitUsage, "pull", "hf://acme/tiny", "--include", "*.json", "*.txt"), "before each pattern")
	says(t, penstock(t, exitUsage, "pull", "hf://acme/tiny", "s3://bucket/copy"), "local")
	says(t, penstock(t, exitUsage, "pull", "hf://acme/tiny", ""), "local")
	penstock(t, exitUsage, "pull", "hf://acme/tiny", "a", "b")
	if left, err := os.ReadDir("."); len(left) > 0 || err != nil {
		t.Errorf("%v was written (%v)", left, err)
	}
}
