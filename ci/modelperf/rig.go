package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/penstock-go/penstock/ci/internal/program"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

//go:embed peer.py
var peerScript string

// A rig is what the groups share.
type rig struct {
	options
	keeper         *gds.Handle // holds the CUDA context, so that no trial pays for it
	landing, zeros *gds.HostBuffer
	large          *model
	python         func() (*program.Session, error)
	undo           []func() error
}

func (r *rig) open(ctx context.Context) (err error) {
	if r.keeper, err = gds.New(gds.Config{}); err != nil {
		return err
	}
	r.undo = append(r.undo, r.keeper.Close)
	if r.dir, err = os.MkdirTemp(r.dir, "modelperf"); err != nil {
		return err
	}
	r.python = sync.OnceValues(func() (*program.Session, error) { return program.Python.Start(ctx, "-c", peerScript) })
	go func() { _, _ = r.python() }() // it starts while the model is written, and its trials report any error
	r.undo = append(r.undo, func() error {
		r.stopPython()
		return os.RemoveAll(r.dir)
	})
	for _, buffer := range []**gds.HostBuffer{&r.landing, &r.zeros} {
		if *buffer, err = r.keeper.AllocHost(r.tensorBytes); err != nil {
			return err
		}
		r.undo = append(r.undo, (*buffer).Free)
	}
	if r.large, err = createModel(ctx, r.dir, largeTensors, r.tensorBytes); err == nil {
		r.undo = append(r.undo, r.large.Remove)
	}
	return err
}

func (r *rig) close() (err error) {
	for _, undo := range slices.Backward(r.undo) {
		err = errors.Join(err, undo())
	}
	return err
}

func (r *rig) stopPython() {
	if python, err := r.python(); err == nil {
		python.Stop()
	}
}

// askPython times the library loading m, or saving it if to is not empty.
func (r *rig) askPython(m *model, to string) (measure.Rate, error) {
	python, err := r.python()
	if err != nil {
		return 0, err
	}
	request, err := json.Marshal(struct {
		Model   string `json:"model"`
		Tensors int    `json:"tensors"`
		To      string `json:"to,omitempty"`
	}{m.Name(), m.tensors, to})
	if err != nil {
		return 0, err
	}
	elapsed, err := python.Time(string(request))
	return measure.RateOf(m.bytes(), elapsed), err
}

// compare interleaves Penstock with another trial, and wants it at least so many times as fast.
func (r *rig) compare(ctx context.Context, method string, ours measure.Trial, atLeast float64, other string, theirs measure.Trial) (result, error) {
	out := measure.Interleave(ctx, r.rounds, []measure.Trial{ours, theirs})
	res := result{
		Method: method, Target: fmt.Sprintf("at least %gx %s", atLeast, other),
		Rows: []row{newRow("Penstock", "GB/s", out[0].Samples), newRow(other, "GB/s", out[1].Samples)},
	}
	res.judge(func(ratio float64) bool { return ratio >= atLeast })
	return res, errors.Join(out[0].Err, out[1].Err)
}

// verify checks every byte of got, then wipes and frees it, so that it cannot pass for the next load.
func (r *rig) verify(ctx context.Context, got *safetensors.Model, want *model) (err error) {
	defer func() { err = errors.Join(err, r.wipe(got), got.Free()) }()
	if len(got.Tensors) != want.tensors {
		return fmt.Errorf("%d tensors arrived, of %d", len(got.Tensors), want.tensors)
	}
	batch := int(r.tensorBytes / want.tensorBytes)
	for first := 0; first < want.tensors; first += batch {
		landed := r.landing.Bytes()[:0]
		for i := first; i < min(first+batch, want.tensors); i++ {
			t, at := got.Tensor(tensorName(i)), len(landed)
			if t == nil || t.Size() != want.tensorBytes {
				return fmt.Errorf("%s is missing, or has the wrong size", tensorName(i))
			}
			landed = landed[:at+int(want.tensorBytes)]
			if err := t.GPU.CopyTo(landed[at:]); err != nil {
				return err
			}
		}
		if err := want.Pattern.Verify(ctx, landed, want.start+int64(first)*want.tensorBytes); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) wipe(m *safetensors.Model) error {
	for _, t := range m.Tensors {
		if err := t.GPU.CopyFrom(r.zeros.Bytes()[:min(t.Size(), r.tensorBytes)]); err != nil {
			return err
		}
	}
	return nil
}
