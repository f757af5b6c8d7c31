//go:build linux

package gds

import (
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
)

// crowd has the workers that full groups need, whatever the machine.
var crowd = Config{Mode: ModeStaged, IO: aio.Config{BlockSize: 256 * kib, Parallelism: 16, Cache: aio.CacheBuffered}}

func TestCopyGroupLeavesWhenFullOrAwaitedOrOvertaken(t *testing.T) {
	needDouble(t)
	l := handle(t, crowd).toDevice
	first, second := new(track.Request), new(track.Request)
	var joined []*copyGroup
	join := func(req *track.Request) *copyGroup {
		c, err := l.join(req, nil)
		check(t, err)
		joined = append(joined, c)
		return c
	}
	full := join(first)
	for range 3 {
		if l.forming != full || join(first) != full {
			t.Fatal("a group left before it was full")
		}
	}
	overtaken := join(first)
	if awaited := join(second); overtaken == full || awaited == overtaken || l.forming != awaited {
		t.Error("a group took a fifth member, or one of another request")
	}
	for _, c := range joined {
		check(t, l.await(c))
	}
	if l.forming != nil || len(l.spare) != 3 {
		t.Errorf("%d of 3 groups are back, and %v is left", len(l.spare), l.forming)
	}
}

// readThree reads data three times at once, and returns the number of requests that failed.
func readThree(t *testing.T, f *File, data []byte, arm func()) (failed int) {
	var requests [3]*Request
	var buffers [3]*Buffer
	for i := range buffers {
		buffers[i] = upload(t, f.h, filler(len(data)-i))
	}
	arm()
	for i, b := range buffers {
		requests[i] = f.StartRead(t.Context(), b, int64(i))
	}
	var counts [3]int64
	for i, r := range requests {
		var err error
		if counts[i], err = r.Wait(); err != nil {
			failed++
		} else if counts[i] != buffers[i].Len() {
			t.Errorf("request %d moved %d bytes without an error", i, counts[i])
		}
	}
	for i, b := range buffers {
		holds(t, slice(t, b, 0, int(counts[i])), data[i:][:counts[i]])
		check(t, b.Free())
	}
	return failed
}

func TestCopyGroupsAreExact(t *testing.T) {
	needGPU(t)
	data := testkit.Random(1, 20*mib+77)
	if failed := readThree(t, open(t, handle(t, crowd), testkit.File(t, data)), data, func() {}); failed > 0 {
		t.Errorf("%d requests failed", failed)
	}
}

func TestFailedCopyGroupFailsOneRequest(t *testing.T) {
	needDouble(t)
	const unknown cuda.Result = 999
	data := testkit.Random(2, 6*mib+77)
	name := testkit.File(t, data)
	for function, nth := range map[string]int{"cuEventCreate": 1, "cuEventRecord": 2, "cuEventSynchronize": 5} {
		h := handle(t, crowd)
		failed := readThree(t, open(t, h, name), data, func() { cudadouble.FailNthOf(function, nth, unknown) })
		if fired := cudadouble.Disarm(); !fired || failed != 1 {
			t.Errorf("call %d of %s: fault %t, %d requests failed", nth, function, fired, failed)
		}
		check(t, h.Close())
	}
}
