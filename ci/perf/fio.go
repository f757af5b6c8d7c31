package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/ci/internal/program"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// The tunable gives fio's buffers huge pages, as ours have. On a virtual disk that can double its speed.
var fioProgram = program.Program{Name: "fio", Variable: "PENSTOCK_FIO", Env: []string{"GLIBC_TUNABLES=glibc.malloc.hugetlb=1"}}

// readRunTime is the length of fio's reads, and sets the number of our random ones.
const readRunTime = 250 * time.Millisecond

// An enginePair is one of our engines, and fio's that uses the same system calls.
type enginePair struct {
	ours aio.Engine
	fio  string
}

var enginePairs = []enginePair{{aio.EngineThreads, "psync"}, {aio.EngineKernelAIO, "libaio"}, {aio.EngineUring, "io_uring"}}

// A fioJob covers the first span of a file, with the workers, depth and block size of like.
type fioJob struct {
	engine, pattern string
	path            string
	span            int64
	like            aio.Config
}

// shape gives psync a thread for each operation in flight.
func (j fioJob) shape() (threads, depth int64) {
	if j.engine == "psync" {
		return int64(j.like.Parallelism * j.like.QueueDepth), 1
	}
	return int64(j.like.Parallelism), int64(j.like.QueueDepth)
}

func (j fioJob) args() []string {
	threads, depth := j.shape()
	share := j.span / threads &^ (pageBytes - 1)
	block := min(int64(j.like.BlockSize), share)
	args := []string{
		"--output-format=json", "--name=peer", "--thread", "--group_reporting", "--direct=1", "--invalidate=0",
		"--allow_file_create=0", "--disable_lat=1", "--disable_clat=1", "--disable_slat=1", "--disk_util=0",
		// Calibrating the CPU's clock would take longer than the job.
		"--clocksource=clock_gettime",
		"--filename=" + strings.ReplaceAll(j.path, ":", `\:`), "--ioengine=" + j.engine, "--rw=" + j.pattern,
		fmt.Sprint("--bs=", block), fmt.Sprint("--numjobs=", threads), fmt.Sprint("--iodepth=", depth),
		fmt.Sprint("--size=", share), fmt.Sprint("--offset_increment=", share),
	}
	if j.pattern == "write" {
		return append(args, "--end_fsync=1")
	}
	// Without the ramp, the first touch of its buffers would count against it.
	return append(args, "--readonly", "--time_based", "--ramp_time=50ms", fmt.Sprintf("--runtime=%dms", readRunTime.Milliseconds()))
}

// runFio returns GB/s, and notes the job's shape in r.
func (p *plan) runFio(ctx context.Context, job fioJob, r *row) (float64, error) {
	out, err := fioProgram.Output(ctx, job.args()...)
	if err != nil {
		return 0, err
	}
	type direction struct {
		Bytes  int64 `json:"io_bytes"`
		Millis int64 `json:"runtime"`
	}
	var result struct {
		Version string `json:"fio version"`
		Jobs    []struct{ Read, Write direction }
	}
	// Its notes come before the JSON.
	err = json.NewDecoder(strings.NewReader(out[max(0, strings.Index(out, "{")):])).Decode(&result)
	if err != nil || len(result.Jobs) != 1 {
		return 0, fmt.Errorf("fio reported no job: %s", program.Ending(out))
	}
	done := result.Jobs[0].Read
	if job.pattern == "write" {
		done = result.Jobs[0].Write
	}
	if done.Bytes == 0 || job.pattern == "write" && done.Bytes < job.span/2 {
		return 0, fmt.Errorf("fio moved %d of %d bytes", done.Bytes, job.span)
	}
	p.noteVersion("fio", strings.TrimPrefix(result.Version, "fio-"))
	threads, depth := job.shape()
	r.Note = fmt.Sprintf("%d threads x depth %d", threads, depth)
	return float64(measure.RateOf(done.Bytes, time.Duration(max(1, done.Millis))*time.Millisecond)), nil
}
