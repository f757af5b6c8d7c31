package native

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

var (
	makeWord    = regexp.MustCompile(`(?:\\[ #]|\S)+`)
	makeEscapes = strings.NewReplacer(`\ `, " ", `\#`, "#", "$$", "$")
)

// prerequisites gives the words of a rule that -MD wrote.
func prerequisites(rule string) []string {
	words := makeWord.FindAllString(strings.ReplaceAll(rule, "\\\n", " "), -1)
	for i, word := range words {
		words[i] = makeEscapes.Replace(word)
	}
	return words
}

// splitTrace parts the static libraries and objects that a linker's --trace names from its complaints.
func splitTrace(output string) (inputs []string, complaints string) {
	for line := range strings.Lines(output) {
		path := strings.TrimSpace(line)
		if archive, _, ok := strings.Cut(path, ".a("); ok && strings.HasSuffix(path, ".o)") { // gold and lld name members
			path = archive + ".a"
		}
		if !isFile(path) {
			complaints += line
		} else if extension := filepath.Ext(path); extension == ".a" || extension == ".o" {
			inputs = append(inputs, path)
		}
	}
	return inputs, complaints
}

// outside keeps the paths of files that are not in the staging folder, each once.
func outside(stage string, paths []string) []string {
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool {
		return !filepath.IsAbs(path) || strings.HasPrefix(path, stage+"/") || !isFile(path)
	})
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// digest stands for the present content of the files.
func digest(paths []string) (string, error) {
	hash := sha256.New()
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return "", err
		}
		fmt.Fprintf(hash, "%q %x\n", path, sha256.Sum256(content))
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:16]), nil
}

// editedSince returns a file that was written between then and now, or "". A time in the future is a wrong clock's.
func editedSince(then time.Time, paths []string) string {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.ModTime().After(then) && !info.ModTime().After(time.Now()) {
			return path
		}
	}
	return ""
}
