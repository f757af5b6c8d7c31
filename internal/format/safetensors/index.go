package safetensors

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

// The largest public models have about 300,000 tensors, and indexes of 30 MB.
const (
	maxIndexBytes   = 500_000_000
	maxIndexTensors = 10_000_000
	maxIndexShards  = 2_000_000
)

// A weightMap gives the shard of each tensor, as a name within the index's folder.
type weightMap map[string]string

func readIndex(file io.ReaderAt, size int64) (listed weightMap, err error) {
	s := newScanner(storage.Section(file, 0, min(size, maxIndexBytes)))
	s.fill() // a failure is reported below
	start := s.buffer[:min(len(s.input), format.StartBytes)]
	if other := format.Diagnose(start, Format); other != nil {
		return nil, other
	}
	if size > maxIndexBytes {
		return nil, format.Malformed("the index is %d bytes, and the limit is %d", size, maxIndexBytes)
	}
	if bom := "\xef\xbb\xbf"; bytes.HasPrefix(start, []byte(bom)) {
		s.at += len(bom)
	} else if bytes.IndexByte(start, 0) >= 0 {
		return nil, format.Malformed("the index is not UTF-8 text. If it is UTF-16, save it again as UTF-8")
	}
	seen := false
	s.object(func(key string) {
		switch {
		case key != "weight_map":
			s.skip()
		case seen:
			s.fail("the index has weight_map twice")
		default:
			seen = true
			s.within("field", key, func() { listed = s.weightMap(likelyEntries(size)) })
		}
	})
	if s.err != nil && s.ended {
		return nil, format.Truncated(size, size+1)
	}
	if s.end(); errors.Is(s.err, tensor.ErrFormat) {
		return nil, fmt.Errorf("%s: %w", position(file, s.before+int64(s.at)), s.err)
	}
	if listed == nil {
		s.fail("this is not an index of shards: it has no weight_map")
	}
	return listed, s.err
}

// position gives an offset as a line and a column, for an index that someone has edited. Both count from 1, and the column
// counts characters.
func position(file io.ReaderAt, off int64) string {
	line, column := 1, 1
	for text := bufio.NewReader(io.NewSectionReader(file, 0, off)); ; {
		switch c, _, err := text.ReadRune(); {
		case err != nil:
			return fmt.Sprintf("line %d, column %d", line, column)
		case c == '\n':
			line, column = line+1, 1
		case c != '\ufeff':
			column++
		}
	}
}

func (s *scanner) weightMap(likely int) weightMap {
	var tensors int
	cleaned := map[string]string{}
	return s.stringMap(likely, func(name, shard string) string {
		tensors++
		if tensors > maxIndexTensors {
			s.fail("it has more than the limit of %d tensors", maxIndexTensors)
		}
		if clean, checked := cleaned[shard]; checked {
			return clean
		}
		// A symbolic link may lead anywhere, as those of the Hugging Face cache do. A name may not.
		if !filepath.IsLocal(shard) || slices.Contains(strings.Split(filepath.ToSlash(shard), "/"), "..") {
			s.fail("it puts tensor %q in %q, which is not a name within its folder", tensor.Clip(name), tensor.Clip(shard))
		}
		if len(cleaned) == maxIndexShards {
			s.fail("it has more than the limit of %d shards", maxIndexShards)
		}
		cleaned[shard] = filepath.Clean(shard)
		return cleaned[shard]
	})
}

func (w weightMap) shards() []string {
	distinct := map[string]bool{}
	for _, shard := range w {
		distinct[shard] = true
	}
	return slices.Sorted(maps.Keys(distinct))
}

// IndexedShards returns the shards that the text of an index lists, sorted.
func IndexedShards(text []byte) ([]string, error) {
	listed, err := readIndex(bytes.NewReader(text), int64(len(text)))
	return listed.shards(), err
}
