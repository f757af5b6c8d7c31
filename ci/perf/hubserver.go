package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"
)

// The server also stands in for the Hub, with one repository that has the folder's files.
const hubRepo, hubCommit = "perf/dense", "0123456789abcdef0123456789abcdef01234567"

// A hubFile is an entry of the Hub's listing. All are stored as large files.
type hubFile struct {
	Type string `json:"type"`
	Path string `json:"path"`
	OID  string `json:"oid"`
	Size int64  `json:"size"`
	LFS  struct {
		OID         string `json:"oid"`
		Size        int64  `json:"size"`
		PointerSize int64  `json:"pointerSize"`
	} `json:"lfs"`
}

func hashFile(name string) (sum string, size int64, err error) {
	file, err := os.Open(name)
	if err != nil {
		return "", 0, err
	}
	defer func() { _ = file.Close() }() // it was only read
	h := sha256.New()
	size, err = io.Copy(h, file)
	return fmt.Sprintf("%x", h.Sum(nil)), size, err
}

func listForHub(dir string) ([]hubFile, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	files := make([]hubFile, len(entries))
	var hashing errgroup.Group
	for i, entry := range entries {
		hashing.Go(func() (err error) {
			f := &files[i]
			f.LFS.OID, f.Size, err = hashFile(filepath.Join(dir, entry.Name()))
			f.Type, f.Path, f.OID, f.LFS.Size = "file", entry.Name(), hubCommit, f.Size
			return err
		})
	}
	return files, hashing.Wait()
}

// addHubRoutes hashes the files at the first request, which a group makes before it measures.
func addHubRoutes(routes *http.ServeMux, server *fileServer) {
	listing := sync.OnceValues(func() ([]hubFile, error) { return listForHub(server.dir) })
	handle := func(pattern string, serve func(http.ResponseWriter, *http.Request, []hubFile)) {
		routes.HandleFunc("GET "+pattern, func(w http.ResponseWriter, r *http.Request) {
			if files, err := listing(); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			} else {
				serve(w, r, files)
			}
		})
	}
	handle("/api/models/"+hubRepo+"/revision/{revision}", func(w http.ResponseWriter, _ *http.Request, _ []hubFile) {
		fmt.Fprintf(w, `{"id": %q, "sha": %q}`, hubRepo, hubCommit)
	})
	handle("/api/models/"+hubRepo+"/tree/{revision}", func(w http.ResponseWriter, _ *http.Request, files []hubFile) {
		_ = json.NewEncoder(w).Encode(files) // the client reports a broken answer
	})
	handle("/"+hubRepo+"/resolve/{revision}/{name}", func(w http.ResponseWriter, r *http.Request, files []hubFile) {
		w.Header().Set("X-Repo-Commit", hubCommit)
		for _, f := range files {
			if f.Path == r.PathValue("name") {
				w.Header().Set("X-Linked-Etag", strconv.Quote(f.LFS.OID))
				r.SetPathValue("manner", string(near))
				server.ServeHTTP(w, r)
				return
			}
		}
		w.Header().Set("X-Error-Code", "EntryNotFound")
		w.WriteHeader(http.StatusNotFound)
	})
}
