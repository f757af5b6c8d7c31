package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/internal/tool/model"
)

// inputFlags are those of every command that takes a model.
type inputFlags struct {
	variant   string
	fillCache bool
}

func (f *inputFlags) declare(fs *pflag.FlagSet) {
	fs.StringVar(&f.variant, "variant", "", "choose among a folder's weights by `NAME`, such as fp16 or Q4_K_M")
}

// declareForReading is declare for a command that reads the tensors too.
func (f *inputFlags) declareForReading(fs *pflag.FlagSet) {
	f.declare(fs)
	fs.BoolVar(&f.fillCache, "fill-cache", false, "also write the files of an hf:// address to the Hugging Face cache, so that the next start is local")
}

// open returns what an argument names: a path or an address.
func (f *inputFlags) open(ctx context.Context, env *environment, name string) (in model.Input, err error) {
	in = model.Input{Name: name, Variant: f.variant}
	switch {
	case f.fillCache && !strings.HasPrefix(strings.ToLower(name), "hf://"):
		err = usageErrorf("--fill-cache is for hf:// addresses, and %s is none", shown(name))
	case isAddress(name):
		in.Address = shown(name)
		in.FS, in.Name, err = env.openAddress(ctx, name, f.fillCache)
	}
	return in, err
}

// inspectModel checks a model's headers, and tells the user what is odd about them.
func (env *environment) inspectModel(ctx context.Context, in model.Input) (*model.Contents, error) {
	contents, err := in.Inspect(ctx)
	if err != nil {
		return nil, in.Explain(err)
	}
	collectEarlyIfLarge()
	for _, text := range contents.Notes {
		env.remark("note", text)
	}
	for _, text := range contents.Warnings {
		env.remark("warning", text)
	}
	return contents, nil
}

// collectEarlyIfLarge is for after a header near the limits. The collector would let garbage double its memory.
func collectEarlyIfLarge() {
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	if memory.HeapAlloc > 256<<20 {
		debug.SetGCPercent(20)
		runtime.GC()
	}
}

func (env *environment) remark(kind, text string) {
	fmt.Fprintf(env.stderr, "penstock: %s: %s\n", kind, printable(text))
}
