package testkit

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Stored returns a folder with a copy of what each release has saved, from the folders and tar files in PENSTOCK_TEST_STORED.
func Stored(tb testing.TB) string {
	from, dir := os.Getenv("PENSTOCK_TEST_STORED"), tb.TempDir()
	if from == "" {
		Lacks(tb, "stored", "PENSTOCK_TEST_STORED is not set")
	}
	listing, err := os.ReadDir(from)
	Check(tb, err)
	for _, entry := range listing {
		if name := filepath.Join(from, entry.Name()); entry.IsDir() {
			Check(tb, os.CopyFS(filepath.Join(dir, entry.Name()), os.DirFS(name)))
		}
	}
	for _, entry := range listing {
		if strings.HasSuffix(entry.Name(), ".tar") {
			unpack(tb, filepath.Join(from, entry.Name()), dir)
		}
	}
	return dir
}

func unpack(tb testing.TB, archive, dir string) {
	file, err := os.Open(archive)
	Check(tb, err)
	defer func() { Check(tb, file.Close()) }()
	for members := tar.NewReader(file); ; {
		member, err := members.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		if Check(tb, err); member.Typeflag == tar.TypeReg && filepath.IsLocal(member.Name) {
			name := filepath.Join(dir, member.Name)
			data, err := io.ReadAll(members)
			Check(tb, errors.Join(err, os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, data, 0o644)))
		}
	}
}
