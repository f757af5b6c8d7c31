package weights

import (
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/target"
)

// Each format declares its own public types, so that its manual is whole. These are their layouts.
type (
	publicSlice interface {
		~struct {
			Dim        int
			Start, End int64
		}
	}
	publicPart[S, D any] interface {
		~struct {
			Name   string
			Slice  *S
			Into   D
			OnHost bool
			More   []S
		}
	}
	publicData interface {
		~struct {
			GPU  *gds.Buffer
			Host []byte
		}
	}
)

// Callbacks are the functions of [Options] in a format's public types: its Info, Tensor, Slice, Data and Part.
type Callbacks[I, T any, S publicSlice, D publicData, P publicPart[S, D]] struct {
	Filter   func(I) bool
	Slice    func(I) (*S, error)
	Parts    func(I) ([]P, error)
	Into     func(I) (D, error)
	OnTensor func(T) error
}

// Options returns the callbacks in the loader's terms, given how its tensors look in the format's.
func (c Callbacks[I, T, S, D, P]) Options(info func(Tensor) I, tensor func(Tensor) T) *Options {
	o := &Options{}
	if c.Filter != nil {
		o.Filter = func(t Tensor) bool { return c.Filter(info(t)) }
	}
	if c.Slice != nil {
		o.Slice = func(t Tensor) (*Slice, error) {
			s, err := c.Slice(info(t))
			return ownSlice(s), err
		}
	}
	if c.Parts != nil {
		o.Parts = func(t Tensor) (own []Part, _ error) {
			parts, err := c.Parts(info(t))
			for _, part := range parts {
				p := struct {
					Name   string
					Slice  *S
					Into   D
					OnHost bool
					More   []S
				}(part)
				var more []Slice
				for _, s := range p.More {
					more = append(more, Slice(s))
				}
				own = append(own, Part{p.Name, ownSlice(p.Slice), target.Data(p.Into), p.OnHost, more})
			}
			return own, err
		}
	}
	if c.Into != nil {
		o.Into = func(t Tensor) (target.Data, error) {
			d, err := c.Into(info(t))
			return target.Data(d), err
		}
	}
	if c.OnTensor != nil {
		o.OnTensor = func(t Tensor) error { return c.OnTensor(tensor(t)) }
	}
	return o
}

func ownSlice[S publicSlice](s *S) *Slice {
	if s == nil {
		return nil
	}
	own := Slice(*s)
	return &own
}
