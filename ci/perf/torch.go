package main

import (
	"context"
	_ "embed"
	"strconv"
	"sync"

	"github.com/penstock-go/penstock/ci/internal/program"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

//go:embed torch_gds.py
var torchScript string

func (p *plan) addTorch(ctx context.Context, file *measure.File) {
	start := sync.OnceValues(func() (*program.Session, error) { return p.startTorch(ctx, torchScript, file.Name()) })
	r := &row{Name: "torch.cuda.gds", Role: peer, Unit: gbps, Note: "one load_storage call"}
	p.add(r, func(context.Context) (float64, error) {
		torch, err := start()
		if err != nil {
			return 0, err
		}
		elapsed, err := program.Ask[float64](torch, "read", program.Timeout)
		return float64(file.Size) / 1e9 / elapsed, err
	})
}

func (p *plan) startTorch(ctx context.Context, script, name string) (*program.Session, error) {
	torch, err := program.Python.Start(ctx, "-c", script, name, strconv.Itoa(p.device))
	if err != nil {
		return nil, err
	}
	p.cleanup.add(func() error { torch.Stop(); return nil })
	p.noteVersion("PyTorch", torch.Version)
	return torch, nil
}
