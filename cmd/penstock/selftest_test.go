package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/testkit"
)

// A faultyMemory reports success for transfers that it gets wrong.
type faultyMemory struct {
	memory
	loseRead, loseWrite bool
}

func (m faultyMemory) load(ctx context.Context, name string, into target.Data, progress *meter) (route, error) {
	taken, err := m.memory.load(ctx, name, into, progress)
	if m.loseRead {
		clear(into.Host[:4096])
	}
	return taken, err
}

func (m faultyMemory) store(ctx context.Context, name string, from target.Data) (route, error) {
	taken, err := m.memory.store(ctx, name, from)
	if m.loseWrite {
		err = errors.Join(err, os.Truncate(name, selftestBytes-100), os.Truncate(name, selftestBytes))
	}
	return taken, err
}

func TestSelftestCatchesLostBytes(t *testing.T) {
	host, err := target.New(false, gds.Config{})
	testkit.Check(t, err)
	for want, mem := range map[string]faultyMemory{
		"the bytes that were read: wrong data":  {memory: memory{host}, loseRead: true},
		"the file that was written: wrong data": {memory: memory{host}, loseWrite: true},
	} {
		file, err := os.CreateTemp(t.TempDir(), "")
		testkit.Check(t, err)
		_, err = selftest{mem: mem, file: file, pattern: 1}.run(t.Context())
		if err = errors.Join(err, file.Close()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	testkit.Check(t, host.Close())
}
