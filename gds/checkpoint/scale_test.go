//go:build linux

package checkpoint

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/gds/safetensors"
	layout "github.com/penstock-go/penstock/internal/format/safetensors"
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
