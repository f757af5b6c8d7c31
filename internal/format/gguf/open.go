// Package gguf turns the headers of GGUF files, the format of llama.cpp and Ollama, into entries.
package gguf

import (
	"bytes"
	"regexp"

	"github.com/penstock-go/penstock/internal/base/modelfile"
	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

// Format is GGUF.
var Format format.Format = gguf{}

type gguf struct{}

func (gguf) String() string { return "GGUF" }

func (gguf) Recognises(start []byte) bool { return bytes.HasPrefix(start, []byte(magic)) }

func (gguf) UsualNames(string) (first, others []string) { return nil, nil }

var (
	filePattern  = regexp.MustCompile(`(?i)^(.+)\.gguf$`)
	splitPattern = regexp.MustCompile(`^(.+?)[-_.]\d{1,9}-of-\d{1,9}(\.[^.]+)?$`)
)

func (gguf) Member(base string) (m format.Member, ok bool) {
	found := filePattern.FindStringSubmatch(base)
	if found == nil {
		return m, false
	}
	m = format.Member{Model: found[1], Role: format.RoleFile, Preference: format.OtherFile, Separators: ".-"}
	if part := splitPattern.FindStringSubmatch(m.Model); part != nil {
		m.Model, m.Role = part[1]+part[2], format.RoleShard
	}
	m.NoModel = modelfile.Parse(base).IsAccessory()
	return m, true
}

func (gguf) Read(in storage.FS, _ format.Found, lead *storage.Object, m *format.Model) error {
	headers, err := readParts(in, lead, m)
	if err != nil {
		return err
	}
	each := make([]format.MetadataOf[Value], len(headers))
	for file, h := range headers {
		each[file] = format.MetadataOf[Value]{File: m.Files[file].Name(), Values: h.metadata}
		for _, t := range h.entries {
			piece := tensor.Piece{Box: tensor.Whole(t.Shape), File: file, Off: t.offset, Size: t.size}
			m.Entries = append(m.Entries, tensor.Entry{Info: t.Info, Pieces: []tensor.Piece{piece}})
		}
	}
	merged, conflicts, err := format.MergeMetadata(in, each, func(key string) bool { return key == partNumberKey || key == alignmentKey })
	m.Metadata, m.Typed, m.Conflicts = make(map[string]string, len(merged)), make(map[string]format.Value, len(merged)), conflicts
	for key, value := range merged {
		if err := in.Err(); err != nil {
			return err
		}
		m.Metadata[key], m.Typed[key] = value.String(), value
	}
	return err
}
