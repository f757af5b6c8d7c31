package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/internal/tool/model"
)

// inputFlags are those of every command that takes a model.
type inputFlags struct{ variant string }

func (f *inputFlags) declare(fs *pflag.FlagSet) {
	fs.StringVar(&f.variant, "variant", "", "choose among a folder's weights by `NAME`, such as fp16 or Q4_K_M")
}

// open returns what an argument names.
func (f *inputFlags) open(_ context.Context, name string) (model.Input, error) {
	return model.Input{Name: name, Variant: f.variant}, nil
}

// inspectModel checks a model's headers, and tells the user what is odd about them.
func (env *environment) inspectModel(ctx context.Context, in model.Input) (*model.Contents, error) {
	contents, err := in.Inspect(ctx)
	if err != nil {
		return nil, err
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
