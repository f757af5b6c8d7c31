package main

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/servers"
)

// penstock runs the command in this process, which has the test's servers and variables.
func penstock(t *testing.T, want exitStatus, args ...string) string {
	t.Helper()
	var out bytes.Buffer
	if status := run(t.Context(), &environment{stdout: &out, stderr: &out}, args); status != want || strings.Contains(out.String(), "hush") {
		t.Fatalf("%q gave status %d:\n%s", args, status, &out)
	}
	return out.String()
}

func says(t *testing.T, out string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(out, word) {
			t.Errorf("%q is not in:\n%s", word, out)
		}
	}
}

func TestEveryKindOfAddress(t *testing.T) {
	m := servers.NewModel(1, 2, 2, 64, 1024)
	hub := servers.StartHub(t)
	hub.Commit("main", m.Files)
	// The tests of package s3 have a real store. An object's GET is the same on any server.
	web := servers.Start(t, servers.NewFiles(m.Under("bucket/m/")))
	t.Setenv("AWS_ENDPOINT_URL", web.URL)
	signed := web.URL + "/bucket/m/" + servers.Index + "?signature=hush"
	for _, address := range []string{signed, web.URL + "/bucket/m", "hf://" + servers.Repo, "s3://bucket/m/" + servers.Index} {
		var report loadReport
		testkit.Check(t, json.Unmarshal([]byte(penstock(t, exitOK, "load", address, "--device", "host", "--sha256", "--json")), &report))
		if len(report.Tensors) != len(m.Tensors) || report.Files[0].Route.AIO.Source != report.Bytes {
			t.Fatalf("%s gave %+v", address, report)
		}
		for _, tensor := range report.Tensors {
			if tensor.SHA256 != servers.SHA256(m.Tensors[tensor.Name]) {
				t.Errorf("%s gave %+v", address, tensor)
			}
		}
		web.Sent.Store(0)
		says(t, penstock(t, exitOK, "inspect", address), "4 tensors")
		if sent := web.Sent.Load(); sent > 16<<10 {
			t.Errorf("inspect fetched %d bytes", sent)
		}
	}
	says(t, penstock(t, exitOK, "load", signed, "--raw", "--device", "host", "--sha256"), servers.SHA256(m.Files[servers.Index]))
}

func TestFillCache(t *testing.T) {
	m := servers.NewModel(1, 2, 2, 64, 1024)
	hub := servers.StartHub(t)
	hub.Commit("main", m.Files)
	for _, pair := range [][2]string{{"RANK", "1"}, {"WORLD_SIZE", "2"}, {"LOCAL_RANK", "1"}} {
		t.Setenv(pair[0], pair[1])
	}
	penstock(t, exitOK, "load", "hf://"+servers.Repo, "--device", "host", "--fill-cache", "--shard-dim", "0")
	hub.Close()
	out := penstock(t, exitOK, "load", "hf://"+servers.Repo, "--device", "host", "--sha256")
	says(t, out, "warning: the Hub cannot be reached", servers.SHA256(m.Tensors["s2.t1"]))
}

func TestBadAddresses(t *testing.T) {
	servers.Isolate(t)
	refusing := servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.Error(w, r.URL.String(), http.StatusForbidden) }))
	for _, name := range []string{"/m.safetensors", "/plain"} {
		says(t, penstock(t, exitFailure, "load", refusing.URL+name+"?key=hush", "--device", "host"), refusing.URL+name, "403")
	}
	says(t, penstock(t, exitUsage, "inspect", "gs://me:hush@bucket/key"), "gs://bucket/key", "s3://")
	says(t, penstock(t, exitUsage, "inspect", "a", refusing.URL+"?key=hush"), refusing.URL)
	says(t, penstock(t, exitUsage, "load", refusing.URL, "--fill-cache"), "hf://")

	t.Chdir(t.TempDir())
	testkit.Check(t, os.Mkdir("s3:", 0o755))
	testkit.Check(t, os.WriteFile(filepath.Join("s3:", "local"), []byte("12345"), 0o644))
	says(t, penstock(t, exitOK, "load", "./s3://local", "--device", "host"), "5 bytes")
}

func TestConvertAndVerifyTakeAddresses(t *testing.T) {
	m, converted := servers.NewModel(1, 2, 2, 64, 1024), filepath.Join(t.TempDir(), "m.safetensors")
	servers.StartHub(t).Commit("main", m.Files)
	says(t, penstock(t, exitOK, "verify", "hf://"+servers.Repo), "Every file matches the hash")
	penstock(t, exitOK, "convert", "hf://"+servers.Repo, converted)
	content, err := os.ReadFile(converted)
	testkit.Check(t, err)
	files := servers.NewFiles(map[string][]byte{"m.safetensors": content})
	address := servers.Start(t, files).URL + "/m.safetensors?signature=hush"
	says(t, penstock(t, exitOK, "verify", address), "Every byte matches")
	content = bytes.Clone(content)
	content[bytes.Index(content, m.Tensors["s2.t0"])]++
	files.Put("m.safetensors", content)
	says(t, penstock(t, exitFailure, "verify", address, "--json"), "s2.t0")
	penstock(t, exitFailure, "convert", address, converted)
	penstock(t, exitUsage, "convert", converted, address)
}
