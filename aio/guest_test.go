//go:build linux

package aio_test

import (
	"context"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/engine"
	"github.com/penstock-go/penstock/internal/testkit"
)

func TestReadsPassWritesThatHoldEveryWorker(t *testing.T) {
	arrived, released := make(chan struct{}, 2), make(chan struct{})
	useScript(t, func(op engine.Op) (int, error) {
		if op.Write {
			arrived <- struct{}{}
			<-released
		}
		return engine.Do(op)
	})
	cfg := narrow
	cfg.MaxPending = 2
	data := testkit.Random(1, 64*kib)
	f := open(t, handle(t, cfg), testkit.File(t, data))
	defer func() { check(t, f.Sync()) }()
	defer close(released)
	f.StartWrite(t.Context(), filler(kib), 64*kib)
	f.StartWrite(t.Context(), filler(kib), 65*kib)
	<-arrived
	got := make([]byte, len(data))
	moves(t, f.StartRead(t.Context(), got, 0), len(got))
	testkit.SameBytes(t, "the read", got, data)
}

func TestAWriteThatNeverBeganSparesSync(t *testing.T) {
	arrived, release := holdOps(t)
	defer release()
	h := handle(t, narrow)
	begun, spared := open(t, h, testkit.File(t, nil)), open(t, h, testkit.File(t, nil))
	ctx, cancel := context.WithCancel(t.Context())
	running := begun.StartWrite(ctx, filler(mib), 0)
	<-arrived
	queued := spared.StartWrite(ctx, filler(mib), 0)
	cancel()
	var none context.Context
	for r, want := range map[*aio.Request]error{
		queued: context.Canceled, spared.StartWrite(ctx, filler(1), 0): context.Canceled, spared.StartWrite(none, filler(1), 0): fs.ErrInvalid,
	} {
		_, err := r.Wait()
		testkit.Fails(t, err, want)
	}
	release()
	_, err := running.Wait()
	testkit.Fails(t, err, context.Canceled)
	testkit.Fails(t, begun.Sync(), context.Canceled)
	check(t, spared.Sync())
}

type logFile struct{ f *aio.File }

func (l *logFile) Write(p []byte) (int, error) { return l.f.WriteAt(p, 0) }

func TestALoggerMayWriteThroughItsHandle(t *testing.T) {
	testkit.NeedDirectIO(t)
	for _, cfg := range []aio.Config{{}, {Parallelism: 1, BlockSize: 512, Engine: aio.EngineThreads}, {MaxPending: 1}} {
		for _, callerLogs := range []bool{false, true} {
			log := &logFile{}
			cfg.Logger = slog.New(slog.NewTextHandler(log, nil))
			h, name := handle(t, cfg), testkit.File(t, nil)
			log.f = open(t, h, name)
			// Either write is unaligned, which is a fallback.
			if callerLogs {
				cfg.Logger.Info(strings.Repeat("x", 600))
			} else {
				moves(t, open(t, h, testkit.File(t, nil)).StartWrite(t.Context(), filler(100), 0), 100)
			}
			check(t, h.Close())
			if text, err := os.ReadFile(name); err != nil || !strings.Contains(string(text), "reason=unaligned") {
				t.Errorf("the log holds %q (%v)", text, err)
			}
		}
	}
}
