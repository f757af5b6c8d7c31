//go:build linux

package aio_test

import (
	"io/fs"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/engine"
	"github.com/penstock-go/penstock/internal/testkit"
)

func TestSettingsTakeEffect(t *testing.T) {
	data := testkit.Random(1, 4*mib)
	name := testkit.File(t, data)
	for _, single := range []bool{false, true} {
		for _, sequential := range []bool{false, true} {
			seen := useScript(t, engine.Do)
			cfg := aio.Config{
				BlockSize: 64 * kib, QueueDepth: 5, Parallelism: 3, MaxPending: 7,
				SingleSubmit: single, SequentialRequests: sequential, Engine: aio.EngineThreads, Cache: aio.CacheBuffered,
			}
			h := handle(t, cfg)
			if h.Config() != cfg {
				t.Errorf("read back %+v, want %+v", h.Config(), cfg)
			}
			got := make([]byte, len(data))
			moves(t, open(t, h, name).StartRead(t.Context(), got, 0), len(data))
			check(t, h.Close())
			testkit.SameBytes(t, "the read", got, data)
			if seen.queues != 3 || seen.largestOp != cfg.BlockSize || seen.deepest != 5 || (seen.largestSubmit == 1) != single || seen.overlapped == sequential {
				t.Errorf("%+v gave %+v", cfg, seen)
			}
		}
	}
}

func TestDefaultsReadBack(t *testing.T) {
	h := handle(t, aio.Config{})
	if c := h.Config(); c.BlockSize != mib || c.QueueDepth < 4 || c.Parallelism < 4 || c.MaxPending != 1024 || h.Engine() == aio.EngineAuto {
		t.Errorf("the defaults are %+v, with engine %s", c, h.Engine())
	}
	if again := handle(t, h.Config()).Config(); again != h.Config() {
		t.Errorf("the defaults resolve again to %+v", again)
	}
}

func TestAbsurdSettingsNameTheLimit(t *testing.T) {
	for want, cfg := range map[string]aio.Config{
		"BlockSize is -1":      {BlockSize: -1},
		"512 to 1073741824":    {BlockSize: 1 << 40},
		"QueueDepth is 100000": {QueueDepth: 100_000},
		"Parallelism is 5000":  {Parallelism: 5000},
		"MaxPending":           {MaxPending: -5},
		"limit of 4096":        {QueueDepth: 4096, Parallelism: 2},
		"Engine is 9":          {Engine: 9},
		"Cache is -1":          {Cache: -1},
	} {
		_, err := aio.New(cfg)
		testkit.Fails(t, err, fs.ErrInvalid, want)
	}
}
