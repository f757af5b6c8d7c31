//go:build linux

package gds

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
	"github.com/penstock-go/penstock/internal/testkit/model"
)

const (
	soakEnv        = "PENSTOCK_TEST_SOAK" // how long, over all modes
	soakGoroutines = 64
	soakStreams    = 16 // so that goroutines share them
	longestRound   = 10 * time.Second
)

func TestSoak(t *testing.T) {
	if cudadouble.RealGPU() && os.Getenv(soakEnv) == "" {
		testkit.Lacks(t, testkit.Long, "on a real GPU this needs %s", soakEnv)
	}
	total, err := time.ParseDuration(cmp.Or(os.Getenv(soakEnv), "1s"))
	check(t, err)
	modes := []Mode{ModeStaged, ModeAuto, ModeCuFile}
	for _, mode := range modes {
		t.Run(mode.String(), func(t *testing.T) {
			end := time.Now().Add(total / time.Duration(len(modes)))
			useMode(t, mode)
			// It keeps the context, whose end would hide a leak, and cuFile if the mode opens it.
			keeper := handle(t, Config{Mode: mode})
			region := 300*kib + 77
			if cudadouble.RealGPU() {
				region = 5*mib + 77
			}
			s := &soak{mode: mode, region: region, file: model.NewFile(t, soakGoroutines*region)}
			if cudadouble.RealGPU() {
				// The driver and cuFile keep what their busiest moment needed, so that moment comes first.
				s.round(t, Config{Mode: mode, IO: aio.Config{Parallelism: 2 * keeper.Config().IO.Parallelism}}, 2*soakStreams, time.Until(end)/8)
				s.round(t, s.next(), soakStreams, time.Until(end)/16)
			}
			held, used := testkit.Held(t), gpuMemory(t, keeper)
			t.Logf("before: %+v, GPU memory %s", held, used)
			for more := true; more; more = time.Now().Before(end) {
				s.round(t, s.next(), soakStreams, min(time.Until(end), longestRound))
			}
			heldAfter, usedAfter := testkit.HoldsNoMore(t, held), gpuMemory(t, keeper)
			t.Logf("after:  %+v, GPU memory %s", heldAfter, usedAfter)
			t.Logf("%d handles, %d requests, %d of them stopped by a cancel, %d MiB", s.rounds, s.jobs.Load(), s.cancelled.Load(), s.moved/mib)
			if usedAfter.exceeds(used) {
				t.Error("GPU memory has leaked")
			}
		})
	}
}

// In a soak each goroutine has a region of one file, which shares a block with each neighbour.
type soak struct {
	mode   Mode
	region int
	file   *model.File

	rounds          uint64
	moved           int64
	jobs, cancelled atomic.Int64
}

// next gives every other round so little staging that requests wait for it.
func (s *soak) next() Config {
	if s.rounds%2 == 0 {
		return Config{Mode: s.mode}
	}
	cfg := small(s.mode)
	cfg.StagingBytes = 8 * mib
	return cfg
}

// round is the life of one handle.
func (s *soak) round(t *testing.T, cfg Config, streamCount int, length time.Duration) {
	s.rounds++
	h := handle(t, cfg)
	f := open(t, h, s.file.Name)
	streams := make([]*Stream, streamCount)
	for i := range streams {
		streams[i] = newStream(t, h)
	}
	end := time.Now().Add(length)
	group, failed := errgroup.WithContext(t.Context())
	for i := range soakGoroutines {
		group.Go(func() error {
			b, err := h.Alloc(int64(s.region + model.Slack))
			if err != nil {
				return err
			}
			dice, move := model.Dice(rand.New(rand.NewPCG(s.rounds, uint64(i))).IntN), mover(f, streams[i%streamCount], b)
			for n := 0; err == nil && failed.Err() == nil && (n < 4 || time.Now().Before(end)); n++ {
				var stopped int
				stopped, err = s.file.Run(dice.Job(everyWay, i*s.region, (i+1)*s.region), move)
				s.jobs.Add(1)
				s.cancelled.Add(int64(min(stopped, 1)))
			}
			return errors.Join(err, b.Free())
		})
	}
	check(t, group.Wait())
	check(t, h.Close())
	stats := h.Stats()
	if s.moved += stats.BytesRead + stats.BytesWritten; stats.PinnedBytes != 0 || stats.InFlight != 0 {
		t.Errorf("a closed handle has %d bytes pinned and %d requests", stats.PinnedBytes, stats.InFlight)
	}
	s.file.Check(t)
}

// gpuUse is GPU memory in use. Other processes move the device's figure, so ours counts if it is known.
type gpuUse struct{ ourMiB, deviceBytes int64 }

func (u gpuUse) String() string {
	if u.ourMiB == 0 {
		return fmt.Sprintf("%d bytes on the device, other processes included", u.deviceBytes)
	}
	return fmt.Sprintf("%d MiB in this process, %d bytes on the device", u.ourMiB, u.deviceBytes)
}

func (u gpuUse) exceeds(before gpuUse) bool {
	if u.ourMiB > 0 && before.ourMiB > 0 {
		return u.ourMiB > before.ourMiB
	}
	return u.deviceBytes > before.deviceBytes
}

func gpuMemory(t *testing.T, h *Handle) gpuUse {
	free, total, err := h.Memory()
	check(t, err)
	use := gpuUse{deviceBytes: total - free}
	if !cudadouble.RealGPU() {
		return use
	}
	out, err := exec.CommandContext(t.Context(), "nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits").Output()
	for line := range strings.Lines(string(out)) {
		var pid, used int64
		if _, err := fmt.Sscanf(line, "%d, %d", &pid, &used); err == nil && pid == int64(os.Getpid()) {
			use.ourMiB += used
		}
	}
	if use.ourMiB == 0 { // as in a container, where it may have the host's process numbers
		t.Logf("nvidia-smi does not list process %d: %q (%v)", os.Getpid(), out, err)
	}
	return use
}
