package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/penstock-go/penstock/aio"
)

// A contest is one piece of work, for the zero Config and for both sides of each pair of engines.
type contest struct {
	unit     unit
	cold     bool
	settings aio.Config // for the forced engines
	ours     func(h *aio.Handle, r *row) trial
	fio      func(engine string, r *row) trial
}

// standings has a nil engine where this build or kernel lacks it.
type standings struct {
	zero         *row
	engines, fio []*row
}

func (p *plan) addContest(auto *aio.Handle, c contest) (s standings) {
	s.zero = &row{Name: "Penstock", Role: ours, Unit: c.unit, cold: c.cold}
	p.add(s.zero, c.ours(auto, s.zero))
	for _, pair := range enginePairs {
		settings := c.settings
		settings.Engine, settings.Cache = pair.ours, aio.CacheDirect
		r := &row{Name: fmt.Sprint("Penstock, ", pair.ours), Role: ours, Unit: c.unit, cold: c.cold}
		if h, err := aio.New(settings); err != nil {
			// An engine that is not to be had here is absent, as a peer may be.
			r.Role, r.Error = peer, err.Error()
			p.rows, s.engines = append(p.rows, r), append(s.engines, nil)
		} else {
			p.cleanup.add(h.Close)
			s.engines = append(s.engines, p.add(r, c.ours(h, r)))
		}
		theirs := &row{Name: "fio, " + pair.fio, Role: peer, Unit: c.unit, cold: true}
		s.fio = append(s.fio, p.add(theirs, c.fio(pair.fio, theirs)))
	}
	return s
}

// hostBuffer returns a handle with the zero Config, and aligned memory that has taken its page faults.
func (p *plan) hostBuffer(size int64) (*aio.Handle, []byte, error) {
	h, err := aio.New(aio.Config{})
	if err != nil {
		return nil, nil, err
	}
	p.cleanup.add(h.Close)
	buf, err := h.Alloc(int(size))
	if err != nil {
		return nil, nil, err
	}
	p.cleanup.add(buf.Free)
	clear(buf.Bytes())
	return h, buf.Bytes(), nil
}

func awaitHost(request *aio.Request, r *row) error {
	_, err := request.Wait()
	r.Note = request.Route().String()
	return err
}

func (p *plan) wantFioSpeed(s standings) {
	p.want(goal{work: p.title, text: "0.97 of fio's best engine", row: s.zero, bestOf: s.fio, holds: atLeast(0.97)})
}

func planHostRead(ctx context.Context, p *plan) error {
	size := p.diskSize / 2
	p.title = "Host sequential read, " + sizeText(size)
	file, err := p.diskFile(ctx)
	if err != nil {
		return err
	}
	auto, buf, err := p.hostBuffer(size)
	if err != nil {
		return err
	}
	p.wantFioSpeed(p.addContest(auto, contest{
		unit: gbps,
		ours: func(h *aio.Handle, r *row) trial {
			return func(ctx context.Context) (float64, error) {
				f, err := h.Open(file.Name())
				if err != nil {
					return 0, err
				}
				clear(buf)
				rate, err := timed(size, func() error { return awaitHost(f.StartRead(ctx, buf, 0), r) })
				return rate, errors.Join(err, f.Close(), file.Pattern.Verify(ctx, buf, 0))
			}
		},
		fio: func(engine string, r *row) trial {
			return func(ctx context.Context) (float64, error) {
				return p.runFio(ctx, fioJob{engine, "read", file.Name(), size, auto.Config()}, r)
			}
		},
	}))
	return nil
}

func planHostWrite(_ context.Context, p *plan) error {
	size := p.diskSize / 2
	p.title, p.rounds = "Host sequential write, "+sizeText(size)+", synced", p.diskRounds
	auto, buf, err := p.hostBuffer(size)
	if err != nil {
		return err
	}
	writtenPattern.Fill(buf, 0)
	p.wantFioSpeed(p.addContest(auto, contest{
		unit: gbps, cold: true,
		ours: func(h *aio.Handle, r *row) trial {
			return p.writing(size, func(ctx context.Context, name string) error {
				f, err := h.Create(name)
				if err != nil {
					return err
				}
				return errors.Join(awaitHost(f.StartWrite(ctx, buf, 0), r), f.Sync(), f.Close())
			})
		},
		fio: func(engine string, r *row) trial {
			return func(ctx context.Context) (float64, error) {
				return p.withNewFile(func(f *os.File) (float64, error) {
					if err := reserve(f, size); err != nil {
						return 0, err
					}
					return p.runFio(ctx, fioJob{engine, "write", f.Name(), size, auto.Config()}, r)
				})
			}
		},
	}))
	return nil
}
