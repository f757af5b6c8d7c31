package main

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/target"
)

// inputFlags are those of every command that takes a model.
type inputFlags struct {
	variant   string
	fillCache bool
}

func (f *inputFlags) declare(flags *pflag.FlagSet) {
	flags.StringVar(&f.variant, "variant", "", "choose among a folder's weights by `NAME`, such as fp16 or Q4_K_M")
}

// declareForReading is declare for a command that reads the tensors too.
func (f *inputFlags) declareForReading(flags *pflag.FlagSet) {
	f.declare(flags)
	flags.BoolVar(&f.fillCache, "fill-cache", false, "also write the files of an hf:// address to the Hugging Face cache, so that the next start is local")
}

// An input is a file or a folder that the user has named.
type input struct {
	fsys    fs.FS  // nil for a local path
	name    string // in fsys
	address string // of both together, fit for a message
	variant string
	filter  func(weights.Info) bool // the tensors that have to be there; nil for all
	given   string                  // as the user typed it
	// runFirst takes a folder that has both steps and a model for a run.
	runFirst bool
}

// open returns what an argument names: a path or an address.
func (f *inputFlags) open(ctx context.Context, env *environment, name string) (in input, err error) {
	in = input{name: name, address: shown(name), variant: f.variant, given: name}
	switch {
	case f.fillCache && storage.SchemeOf(name) != "hf":
		err = usageErrorf("--fill-cache is for hf:// addresses, and %s is none", shown(name))
	case isAddress(name):
		in.fsys, in.name, err = env.openAddress(ctx, name, f.fillCache)
	}
	return in, err
}

func (in input) options() *weights.LoadOptions {
	return &weights.LoadOptions{FS: in.fsys, Variant: in.variant, Filter: in.filter}
}

// explain adds the address of a remote input to an error, as the names in its file system say little alone.
func (in input) explain(err error) error {
	if err == nil || in.fsys == nil {
		return err
	}
	return fmt.Errorf("%s: %w", in.address, err)
}

// openOn opens the input as a plain file of a handle.
func (in input) openOn(ctx context.Context, to target.Target) (target.File, error) {
	if in.fsys == nil {
		return to.OpenFile(in.name, os.O_RDONLY, 0)
	}
	files, err := storage.In(ctx, in.fsys)
	if err != nil {
		return nil, err
	}
	object, err := files.Open(in.name)
	if err != nil {
		return nil, in.explain(err)
	}
	defer object.Close()
	file, err := object.OpenOn(ctx, to)
	return file, in.explain(err)
}

// openModel reads a model's headers, and tells the user what is odd about them. The caller closes the source.
func (env *environment) openModel(ctx context.Context, in input) (*weights.Source, *weights.Contents, error) {
	src, err := weights.Open(ctx, in.name, in.options())
	if err != nil {
		return nil, nil, cmp.Or(findRun(ctx, in), in.explain(err))
	}
	c := src.Contents()
	if in.runFirst && in.variant == "" && len(c.Files) > 0 {
		if run := findRun(ctx, in); run != nil {
			env.remark("note", fmt.Sprintf("%s is passed over, as the folder is a run's. Name it to have it read", shown(c.Files[0])))
			return nil, nil, cmp.Or(src.Close(), run)
		}
	}
	collectEarlyIfLarge()
	remarkOnFirst(env, "note", c.PassedOver, "tensors were passed over", func(e weights.Entry) string {
		return fmt.Sprintf("passed over tensor %q in %s, as the index does not list it there", shorten(e.Name), e.File)
	})
	if len(c.NonTensors) > 0 {
		env.remark("note", "passed over what is not a tensor: "+describeNonTensors(c.NonTensors))
	}
	remarkOnFirst(env, "warning", c.Conflicts, "metadata keys disagree", func(c weights.Conflict) string {
		return fmt.Sprintf("%s and %s disagree on the metadata %q, as when they come from different saves", c.Files[0], c.Files[1], shorten(c.Key))
	})
	for _, text := range c.Warnings {
		env.remark("warning", text)
	}
	return src, c, nil
}

func describeNonTensors(all []weights.NonTensor) string {
	const most = 5
	var first []string
	for _, value := range all[:min(len(all), most)] {
		first = append(first, fmt.Sprintf("%s (%s)", shorten(value.Name), value.Type))
	}
	if len(all) > most {
		first = append(first, fmt.Sprintf("and %d more, which 'penstock inspect' lists", len(all)-most))
	}
	return strings.Join(first, ", ")
}

// remarkOnFirst describes the first things, and counts the rest.
func remarkOnFirst[Thing any](env *environment, kind string, all []Thing, rest string, describe func(Thing) string) {
	const most = 5
	for i, thing := range all {
		if i == most && len(all) > most+1 {
			env.remark(kind, fmt.Sprintf("%d more %s", len(all)-most, rest))
			return
		}
		env.remark(kind, describe(thing))
	}
}

// bytesOf returns the size of all the tensors.
func bytesOf(tensors []weights.Entry) (n int64) {
	for _, e := range tensors {
		n += e.Size()
	}
	return n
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
