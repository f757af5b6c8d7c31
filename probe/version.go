package probe

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-version"
)

var (
	dottedNumber   = regexp.MustCompile(`\d+(\.\d+)*`)
	headerVersion  = regexp.MustCompile(`(?m)^#define\s+CUDA_VERSION\s+(\d+)`)
	packageVersion = regexp.MustCompile(`(?m)^Version:[ \t]*(\d+(?:\.\d+)*)`)
)

// newestFirst sorts paths by the version in their last element: cuda-12.10 before cuda-12.9.
func newestFirst(paths []string) []string {
	of := func(path string) *version.Version {
		if v, err := version.NewVersion(dottedNumber.FindString(filepath.Base(path))); err == nil {
			return v
		}
		return version.Must(version.NewVersion("0"))
	}
	slices.SortStableFunc(paths, func(a, b string) int { return of(b).Compare(of(a)) })
	return paths
}

// toolkitVersion reads the version from files, since many toolkits have no nvcc to ask.
func (h Host) toolkitVersion(home string) string {
	var manifest struct {
		CUDA struct{ Version string }
	}
	if text, err := os.ReadFile(filepath.Join(home, "version.json")); err == nil {
		if json.Unmarshal(text, &manifest) == nil && manifest.CUDA.Version != "" {
			return manifest.CUDA.Version
		}
	}
	if v := versionInFile(filepath.Join(home, "version.txt")); v != "" {
		return v
	}
	for _, header := range h.cudaHeaders(home) {
		text, _ := os.ReadFile(header) // an unreadable header gives no match
		if match := headerVersion.FindSubmatch(text); match != nil {
			if n, err := strconv.Atoi(string(match[1])); err == nil {
				return fmt.Sprintf("%d.%d", n/1000, n%1000/10)
			}
		}
	}
	if files := libraryFiles("cudart", h.libraryDirs(home)...); len(files) > 0 {
		return libraryVersion(files[0])
	}
	return ""
}

func versionInFile(path string) string {
	text, _ := os.ReadFile(path) // a missing file gives no match
	return string(dottedNumber.Find(text))
}

// libraryVersion returns the release of a library. The number in its file's name is often only that of its ABI, as
// libnuma 2.0.16 is libnuma.so.1.0.0, so a pkg-config file that was installed with it comes first. A lone number is
// never a release. NVIDIA names its files by release, and its pkg-config files by the toolkit's.
func libraryVersion(path string) string {
	dir, file := filepath.Split(resolved(path))
	stem, suffix, _ := strings.Cut(file, ".so.")
	name := strings.TrimPrefix(stem, "lib")
	// The link that the development package brings shows which of several releases the pkg-config file describes.
	if name != "cuda" && !toolkitLibrary.MatchString(name) && resolved(dir+stem+".so") == dir+file {
		for _, description := range glob(dir, "pkgconfig/"+stem+".pc", "pkgconfig/"+name+".pc") {
			text, _ := os.ReadFile(description) // an unreadable file gives no match
			if match := packageVersion.FindSubmatch(text); match != nil {
				return string(match[1])
			}
		}
	}
	if !strings.Contains(suffix, ".") {
		return ""
	}
	return dottedNumber.FindString(suffix)
}
