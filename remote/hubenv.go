package remote

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	utf "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// hubSettings are the options, with what they leave open taken from the variables that huggingface_hub reads.
type hubSettings struct {
	Options
	offline         bool
	metadataTimeout time.Duration // zero for the client's
}

func (o *Options) endpoint() string {
	return strings.TrimRight(cmp.Or(o.Endpoint, strings.TrimSpace(os.Getenv("HF_ENDPOINT")), "https://huggingface.co"), "/")
}

var errNoCache = fmt.Errorf("there is no home folder to hold the cache. Set HF_HOME: %w", fs.ErrInvalid)

func settingsFor(opts *Options) (s hubSettings, err error) {
	s.Options = *opts
	s.Endpoint = opts.endpoint()
	s.CacheDir = cmp.Or(s.CacheDir, pathFrom("HF_HUB_CACHE"), pathFrom("HUGGINGFACE_HUB_CACHE"), inHome("hub"))
	s.offline = isTrue(cmp.Or(os.Getenv("HF_HUB_OFFLINE"), os.Getenv("TRANSFORMERS_OFFLINE")))
	if s.FillCache && s.CacheDir == "" {
		return s, errNoCache
	}
	if s.Timeout == 0 {
		var downloadErr error
		s.Timeout, downloadErr = secondsFrom("HF_HUB_DOWNLOAD_TIMEOUT")
		s.metadataTimeout, err = secondsFrom("HF_HUB_ETAG_TIMEOUT")
		if err = errors.Join(downloadErr, err); err != nil {
			return s, err
		}
	}
	from := "Options.Token"
	if s.Token == "" && !isTrue(os.Getenv("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
		s.Token, from = implicitToken()
	}
	s.Token = strings.TrimSpace(strings.TrimPrefix(s.Token, "\ufeff"))
	if strings.ContainsFunc(s.Token, func(c rune) bool { return c <= ' ' || c >= unicode.MaxASCII || c == '"' || c == '\'' }) {
		return s, fmt.Errorf("the token in %s has a space, a quote or another character that no token has. Put only the token in HF_TOKEN, or run `hf auth login`: %w",
			from, fs.ErrInvalid)
	}
	return s, nil
}

// implicitToken returns the token, and the variable or file that it is from.
func implicitToken() (token, from string) {
	for _, variable := range []string{"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"} {
		if token := strings.TrimSpace(os.Getenv(variable)); token != "" {
			return token, variable
		}
	}
	// In a shared HF_HOME the file is another user's. A refusal says that no token was sent.
	from = cmp.Or(pathFrom("HF_TOKEN_PATH"), inHome("token"))
	stored, _ := os.ReadFile(from)
	stored, _, _ = transform.Bytes(utf.BOMOverride(transform.Nop), stored) // editors on Windows write a mark, or UTF-16
	return string(stored), from
}

// inHome returns a name in HF_HOME, or nothing if there is no such folder.
func inHome(name string) string {
	if home := pathFrom("HF_HOME"); home != "" {
		return filepath.Join(home, name)
	}
	if caches := cmp.Or(pathFrom("XDG_CACHE_HOME"), expand("~/.cache")); caches != "" {
		return filepath.Join(caches, "huggingface", name)
	}
	return ""
}

func pathFrom(variable string) string { return expand(os.ExpandEnv(os.Getenv(variable))) }

func expand(path string) string {
	if path != "~" && !strings.HasPrefix(path, "~/") {
		return path
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return home + path[1:]
}

func isTrue(value string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(value))
}

func secondsFrom(variable string) (time.Duration, error) {
	text := os.Getenv(variable)
	seconds, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%s is %q, and not a number of seconds: %w", variable, text, fs.ErrInvalid)
	}
	return time.Duration(seconds) * time.Second, nil
}
