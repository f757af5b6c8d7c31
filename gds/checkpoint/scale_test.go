//go:build linux

package checkpoint

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/gds/safetensors"
	layout "github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/storetest"
)

func TestARanksCostDoesNotGrowWithTheWorld(t *testing.T) {
	needTime(t)
	type cost struct{ manifestBytes, opened, callsEach int }
	measure := func(world int) (c cost) {
		var tensors []safetensors.Tensor
		for i := range 50 {
			tensors = append(tensors, random(1, fmt.Sprint("t", i), safetensors.U8, int64(2*world+i%3), int64(1+i%7)))
		}
		j := openJob(t, quickDir(t), world, 1)
		var calls atomic.Int64
		for rank, r := range j.runs {
			j.stores[rank].Before = func(storetest.Op) error { calls.Add(1); return nil }
			state := State{"large": bytes.Repeat([]byte{byte(rank)}, 999)}
			check(t, StartSave(t.Context(), j.h, r, 1, cutAll(t, tensors, 0, rank, world), &SaveOptions{State: state}).Wait())
		}
		c.callsEach = int(calls.Load()) / world

		step := filepath.Join(j.dir, stepName(1))
		watch, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
		check(t, err)
		defer func() { check(t, unix.Close(watch)) }()
		_, err = unix.InotifyAddWatch(watch, step, unix.IN_OPEN)
		check(t, err)
		latest, err := j.runs[5].Latest(t.Context())
		check(t, err)
		if resumes(t, j.h, latest, cutAll(t, tensors, 0, 5, world)); len(latest.State) != world || latest.State[5]["large"][0] != 5 || latest.State[0] == nil {
			t.Errorf("the states are %v", latest.State)
		}
		events := make([]byte, 1<<20)
		n, err := unix.Read(watch, events)
		check(t, err)
		c.opened = bytes.Count(events[:n], []byte("shard-"))
		manifest, err := os.ReadFile(filepath.Join(step, layout.ManifestName))
		check(t, err)
		c.manifestBytes = len(manifest)
		return c
	}
	if small, large := measure(20), measure(160); large.manifestBytes > small.manifestBytes*11/10 || large.opened > min(small.opened, 5) || large.callsEach > small.callsEach {
		t.Errorf("20 ranks cost %+v, and 160 cost %+v", small, large)
	}
}

func TestAWaitingRankReadsNeitherReportsNorManifests(t *testing.T) {
	j := openJob(t, quickDir(t), 2, 1)
	var tensors []safetensors.Tensor
	for i := range 2000 {
		tensors = append(tensors, random(1, fmt.Sprint("t", i), safetensors.U8, 2))
	}
	save := func(rank int) *Saving {
		s := StartSave(t.Context(), j.h, j.runs[rank], 1, cutAll(t, tensors, 0, rank, 2), nil)
		check(t, s.Wait())
		return s
	}
	save(0)
	save(1)
	again := save(0)

	ctx, stop := context.WithCancel(t.Context())
	var looks, bytesRead int
	j.stores[0].Store = countingGets{j.stores[0].Store, &bytesRead}
	j.stores[0].Before = func(op storetest.Op) error {
		if op.Kind == storetest.List && strings.Contains(op.Name, savePrefix) {
			if looks++; looks == 2 {
				defer stop()
				if bytesRead > 1000 {
					t.Errorf("waiting has read %d bytes", bytesRead)
				}
			}
		}
		return nil
	}
	testkit.Fails(t, again.WaitAll(ctx), context.Canceled, "rank 1")
}

type countingGets struct {
	storage.Store
	bytes *int
}

func (c countingGets) Get(ctx context.Context, name string) ([]byte, error) {
	content, err := c.Store.Get(ctx, name)
	*c.bytes += len(content)
	return content, err
}
