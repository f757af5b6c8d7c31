package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/gds/weights"
)

var inspectCommand = command{
	name:    "inspect",
	summary: "Check a safetensors, GGUF or PyTorch model, and list its tensors, or list a run's steps",
	usage:   "PATH|ADDRESS [--variant NAME] [--json]",
	example: "penstock inspect models/llama\npenstock inspect llama-Q4_K_M.gguf --json\npenstock inspect hf://owner/model",
	setup: func(fs *pflag.FlagSet) runFunc {
		var input inputFlags
		input.declare(fs)
		asJSON := fs.Bool("json", false, "print the list as JSON")
		return func(ctx context.Context, env *environment, args []string) error {
			if len(args) == 0 {
				return usageErrorf("name a safetensors, GGUF or PyTorch file, an index or a model folder")
			}
			if err := refuseArguments(args[1:]); err != nil {
				return err
			}
			in, err := input.open(ctx, env, args[0])
			if err != nil {
				return err
			}
			in.runFirst = true
			return inspect(ctx, env, in, *asJSON)
		}
	},
}

func inspect(ctx context.Context, env *environment, in input, asJSON bool) error {
	src, contents, err := env.openModel(ctx, in)
	if run, ok := errors.AsType[runError](err); ok {
		r, err := listRun(ctx, run)
		return cmp.Or(err, r.write(env, asJSON, "complete"))
	} else if err != nil {
		return err
	}
	cached := cacheOf(src)
	if err := src.Close(); err != nil {
		return err
	}
	if asJSON {
		return writeContentsJSON(ctx, env.stdout, contents, cached)
	}
	return writeContents(ctx, env.stdout, contents, cached)
}

// An inspectReport is the start of inspect's JSON. Its fields, and those that follow, are a promise to scripts.
type inspectReport struct {
	Schema int         `json:"schema"`
	Format string      `json:"format"`
	Bytes  int64       `json:"bytes"`
	Cache  *cacheShare `json:"page_cache,omitempty"`
}

type tensorReport struct {
	Name   string  `json:"name"`
	DType  string  `json:"dtype"`
	Shape  []int64 `json:"shape"`
	Bytes  int64   `json:"bytes"`
	Path   string  `json:"path"`
	Offset int64   `json:"offset,omitzero"` // from inspect; a header comes first, so it is never 0
	SHA256 string  `json:"sha256,omitempty"`
}

func describeTensor(t weights.Info, path string) tensorReport {
	if t.Shape == nil {
		t.Shape = []int64{} // a scalar's is [], not null
	}
	return tensorReport{Name: t.Name, DType: string(t.DType), Shape: t.Shape, Bytes: t.Size(), Path: path}
}

func writeContentsJSON(ctx context.Context, w io.Writer, c *weights.Contents, cached *cacheShare) error {
	s := startJSON(ctx, w, inspectReport{Schema: 1, Format: strings.ToLower(string(c.Format)), Bytes: bytesOf(c.Tensors), Cache: cached})
	s.texts("metadata", c.Metadata)
	if c.TypedMetadata != nil {
		types := make(map[string]string, len(c.TypedMetadata))
		for key, value := range c.TypedMetadata {
			types[key] = value.Type()
		}
		s.texts("metadata_types", types)
	}
	if len(c.NonTensors) > 0 {
		types := make(map[string]string, len(c.NonTensors))
		for _, value := range c.NonTensors {
			types[value.Name] = value.Type
		}
		s.texts("non_tensors", types)
	}
	s.tensors(len(c.Tensors), func(i int) tensorReport {
		t := describeTensor(c.Tensors[i].Info, c.Tensors[i].File)
		t.Offset = c.Tensors[i].Offset
		return t
	})
	return s.end()
}

// writeContents leaves the errors of writing to Flush.
func writeContents(ctx context.Context, w io.Writer, c *weights.Contents, cached *cacheShare) error {
	out := bufio.NewWriter(w)
	for rest := c.Tensors; len(rest) > 0 && ctx.Err() == nil; {
		n := 1
		for n < len(rest) && rest[n].File == rest[0].File {
			n++
		}
		fmt.Fprintln(out, printable(rest[0].File))
		writeTensorTable(ctx, out, rest[:n])
		rest = rest[n:]
	}
	if len(c.NonTensors) > 0 {
		fmt.Fprintln(out, "Not tensors, and not loaded")
	}
	for _, value := range c.NonTensors {
		writePrintable(out, "  ", value.Name+": "+value.Type, "\n")
	}
	if len(c.Metadata) > 0 {
		fmt.Fprintln(out, "Metadata")
	}
	keys := sortedKeys(ctx, c.Metadata)
	for i := 0; i < len(keys) && ctx.Err() == nil; i++ {
		value := c.Metadata[keys[i]]
		if typed := c.TypedMetadata[keys[i]]; typed != nil && typed.Type() == "string" {
			value = shorten(value)
		}
		writePrintable(out, "  ", keys[i], ":")
		writePrintable(out, " ", value, "\n")
	}
	fmt.Fprintf(out, "%s, %s\n", english.Plural(len(c.Tensors), "tensor", ""), formatBytes(bytesOf(c.Tensors)))
	if cached != nil {
		fmt.Fprintln(out, cached)
	}
	return cmp.Or(ctx.Err(), out.Flush())
}

// writeTensorTable puts the name last and bounds the columns, so that one long cell does not widen every line.
func writeTensorTable(ctx context.Context, w *bufio.Writer, tensors []weights.Entry) {
	const maxWidth = 40
	cells := func(t weights.Entry) [3]string {
		return [...]string{string(t.DType), fmt.Sprint(t.Shape), formatBytes(t.Size())}
	}
	var widths [3]int
	for i := 0; i < len(tensors) && ctx.Err() == nil; i++ {
		for column, cell := range cells(tensors[i]) {
			if len(cell) <= maxWidth {
				widths[column] = max(widths[column], len(cell))
			}
		}
	}
	for i := 0; i < len(tensors) && ctx.Err() == nil; i++ {
		for column, cell := range cells(tensors[i]) {
			fmt.Fprintf(w, "  %-*s", widths[column], cell)
		}
		writePrintable(w, "  ", tensors[i].Name, "\n")
	}
}

// shorten is for GGUF's strings, which can hold a chat template or a whole tokenizer.
func shorten(text string) string {
	const most = 200
	if len(text) <= most {
		return text
	}
	return fmt.Sprintf("%s... (%d bytes in all, which --json shows)", strings.ToValidUTF8(text[:most], ""), len(text))
}
