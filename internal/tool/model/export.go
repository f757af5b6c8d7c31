package model

import (
	"fmt"
	"io/fs"
	"iter"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/tensor"
)

// An Export chooses, renames and converts the tensors of a conversion. The zero Export changes nothing.
type Export struct {
	// Include and Exclude match the names in the source.
	Include, Exclude []Pattern
	StripPrefix      string
	// DType, if set, is one of [CastTypes], and replaces the others of those.
	DType weights.DType
}

// A Pattern is a glob as the user typed it, and compiled.
type Pattern struct {
	Text string
	*regexp.Regexp
}

func (e Export) changes() bool {
	return len(e.Include)+len(e.Exclude) > 0 || e.StripPrefix != "" || e.DType != ""
}

// Matches reports whether the pattern matches any of the tensors.
func (p Pattern) Matches(all []weights.Entry) bool {
	return slices.ContainsFunc(all, func(t weights.Entry) bool { return p.MatchString(t.Name) })
}

// Wants reports whether a tensor is exported.
func (e Export) Wants(t weights.Info) bool {
	matches := func(p Pattern) bool { return p.MatchString(t.Name) }
	return (len(e.Include) == 0 || slices.ContainsFunc(e.Include, matches)) && !slices.ContainsFunc(e.Exclude, matches)
}

// result describes a tensor as it is written.
func (e Export) result(t weights.Info) weights.Info {
	t.Name = strings.TrimPrefix(t.Name, e.StripPrefix)
	if e.DType != "" && slices.Contains(CastTypes, t.DType) {
		t.DType = e.DType
	}
	return t
}

// Choose returns the tensors to export. It fails if they cannot be written, or if an option is probably mistyped.
func (e Export) Choose(all []weights.Entry) ([]weights.Entry, error) {
	for _, p := range e.Include {
		if !p.Matches(all) {
			return nil, fmt.Errorf("no tensor matches %q. 'penstock inspect' lists their names: %w", p.Text, fs.ErrInvalid)
		}
	}
	chosen := slices.DeleteFunc(slices.Clone(all), func(t weights.Entry) bool { return !e.Wants(t.Info) })
	if len(chosen) == 0 && len(all) > 0 {
		return nil, fmt.Errorf("every tensor is excluded: %w", fs.ErrInvalid)
	}
	for _, t := range chosen {
		if t.DType.Bits() == 0 {
			return nil, fmt.Errorf("tensor %q has the type %s, which safetensors lacks. Convert a model that is not quantized, or exclude the tensor", tensor.Clip(t.Name), t.DType)
		}
	}
	if e.StripPrefix == "" {
		return chosen, nil
	}
	return chosen, e.checkNames(chosen)
}

func (e Export) checkNames(chosen []weights.Entry) error {
	sources, stripped := make(map[string]string, len(chosen)), false
	for _, t := range chosen {
		name := e.result(t.Info).Name
		if other, taken := sources[name]; taken {
			return fmt.Errorf("tensors %q and %q would both be named %q. Exclude one: %w", tensor.Clip(other), tensor.Clip(t.Name), tensor.Clip(name), fs.ErrInvalid)
		}
		if name != t.Name && (name == "" || name[0] == '.') {
			return fmt.Errorf("tensor %q would be named %q. End the prefix with its dot, and before the last part of the name: %w", tensor.Clip(t.Name), tensor.Clip(name), fs.ErrInvalid)
		}
		sources[name], stripped = t.Name, stripped || name != t.Name
	}
	if !stripped {
		return fmt.Errorf("no exported tensor's name begins with %q: %w", e.StripPrefix, fs.ErrInvalid)
	}
	return nil
}

// convertAhead converts each batch, whose tensors are on the host, while the one before it is being written.
func (e Export) convertAhead(batches iter.Seq2[[]*weights.OwnedTensor, error]) iter.Seq2[[]weights.Data, error] {
	return func(yield func([]weights.Data, error) bool) {
		ready, stop := make(chan []byte), make(chan struct{})
		var failure error
		go func() {
			defer close(ready)
			var filling, other []byte
			for batch, err := range batches {
				if failure = err; err == nil {
					filling, failure = e.convert(batch, filling)
				}
				if failure != nil {
					return
				}
				select {
				case ready <- filling: // which is taken only once the other has been written
					filling, other = other, filling
				case <-stop:
					return
				}
			}
		}()
		defer func() {
			close(stop)
			for range ready { //nolint:revive // it only waits for the goroutine
			}
		}()
		for converted := range ready {
			if !yield([]weights.Data{{Host: converted}}, nil) {
				return
			}
		}
		if failure != nil {
			yield(nil, failure)
		}
	}
}

// convert returns the bytes to write for a batch, in the memory of scratch if they fit there.
func (e Export) convert(batch []*weights.OwnedTensor, scratch []byte) ([]byte, error) {
	const elementsAtOnce = 256 << 10
	var need int64
	for _, t := range batch {
		need += e.result(t.Info).Size()
	}
	scratch = slices.Grow(scratch[:0], int(need))[:need]
	room := scratch
	var casts errgroup.Group
	casts.SetLimit(runtime.GOMAXPROCS(0))
	for _, t := range batch {
		to := e.result(t.Info)
		out := room[:to.Size()]
		if room = room[len(out):]; to.DType == t.DType {
			copy(out, t.Host)
			continue
		}
		toBytes, fromBytes := to.DType.Bits()/8, t.DType.Bits()/8
		for at := 0; at*fromBytes < len(t.Host); at += elementsAtOnce {
			casts.Go(func() error {
				src := t.Host[at*fromBytes : min((at+elementsAtOnce)*fromBytes, len(t.Host))]
				if err := cast(out[at*toBytes:], src, to.DType, t.DType); err != nil {
					name, _, _ := strings.Cut(t.Name, partSeparator)
					return fmt.Errorf("tensor %q: %w", tensor.Clip(name), err)
				}
				return nil
			})
		}
	}
	return scratch, casts.Wait()
}
