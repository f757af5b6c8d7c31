package main

import (
	"cmp"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/core/dsconfig"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/tool/bench"
)

const (
	maxHandles         = 256
	defaultRandomBytes = 4 << 10
)

type benchOptions struct {
	fs      *pflag.FlagSet
	folder  string
	mapping listFlag
	config  configFlag
	mode    gds.Mode
	engine  engineFlag
	cache   aio.CacheMode

	ioSize, blockSize                       sizeFlag
	queueDepth, parallelism, handles, loops countFlag
	warmupLoops                             uint16

	singleSubmit, sequential, gpu, useGDS          bool
	read, random, cached, uncached, validate, json bool
}

// An engineFlag also takes ds_io's default engine, which scripts spell out.
type engineFlag struct{ aio.Engine }

func (e *engineFlag) UnmarshalText(text []byte) error {
	if string(text) == "aio_handle" {
		text = []byte("auto")
	}
	return e.Engine.UnmarshalText(text)
}

func (o *benchOptions) declare(fs *pflag.FlagSet) {
	acceptHyphens(fs)
	*o = benchOptions{fs: fs, mapping: listFlag{fs: fs}, ioSize: 1 << 30, loops: 3}
	fs.StringVar(&o.folder, "folder", "", "the `folder` for the test file")
	fs.Var(&o.mapping, "folder_to_device_mapping", "instead of --folder, one or more `FOLDER:GPU`, all at work at once")
	fs.Var(&o.ioSize, "io_size", "the bytes that each handle moves in a loop; K, M and G are powers of 1024")
	fs.BoolVar(&o.read, "read", false, "read (default: write and sync)")
	fs.Var(&o.blockSize, "block_size", "the bytes in one operation (default: the library's; 4K with --random)")
	fs.Var(&o.queueDepth, "queue_depth", "operations in flight for each worker (default: the library's)")
	fs.Var(&o.parallelism, "io_parallel", "workers for each handle (default: the library's)")
	fs.BoolVar(&o.singleSubmit, "single_submit", false, "hand each operation to the kernel by itself")
	fs.BoolVar(&o.sequential, "sequential_requests", false, "finish a worker's operations before submitting more")
	fs.Var(&o.handles, "multi_process", "handles at work at once in this process, each with its own file; with --gpu, on GPUs 0 to N-1")
	fs.Var(&o.loops, "loops", "timed loops")
	fs.Uint16Var(&o.warmupLoops, "warmup_loops", 1, "`N` loops before those")
	fs.BoolVar(&o.validate, "validate", false, "check every byte after every loop, outside the timing")
	fs.BoolVar(&o.gpu, "gpu", false, "use GPU memory")
	fs.BoolVar(&o.useGDS, "use_gds", false, "with --gpu, go through libcufile: --mode cufile")
	fs.TextVar(&o.mode, "mode", gds.ModeStaged, "with --gpu, the `way` there: auto, direct, cufile or staged")
	fs.TextVar(&o.engine, "engine", engineFlag{}, "the `engine`: auto, threads, kernel-aio or io_uring")
	fs.TextVar(&o.cache, "cache", aio.CacheAuto, "the cache `mode`: auto, direct or buffered")
	fs.BoolVar(&o.cached, "cached", false, "read a file that is in the page cache")
	fs.BoolVar(&o.uncached, "uncached", false, "read a file that is not, or fail (default: uncached if the file system can)")
	fs.BoolVar(&o.random, "random", false, "read each block once, in a random order")
	o.config.declare(fs)
	fs.BoolVar(&o.json, "json", false, "print the report as JSON")
}

func (o *benchOptions) checkCombination() error {
	switch modeGiven := o.fs.Changed("mode"); {
	case !o.gpu && (o.useGDS || modeGiven):
		return usageErrorf("--use_gds and --mode choose a way to a GPU: add --gpu")
	case o.useGDS && modeGiven && o.mode != gds.ModeCuFile && o.mode != gds.ModeDirect:
		return usageErrorf("--use_gds does not go with --mode %s", o.mode)
	case !o.read && (o.random || o.cached || o.uncached):
		return usageErrorf("--random, --cached and --uncached are for reads: add --read")
	case o.cached && o.uncached:
		return usageErrorf("give --cached or --uncached, not both")
	case o.handles > maxHandles:
		return usageErrorf("--multi_process is %d, and at most %d", o.handles, maxHandles)
	case o.blockSize != 0 && (o.blockSize < 512 || o.blockSize > 1<<30):
		return usageErrorf("--block_size is %s, outside the limits of 512 to 1G", &o.blockSize)
	}
	return nil
}

func (o *benchOptions) resolve(env *environment, args []string) (setup bench.Setup, work bench.Workload, err error) {
	targets, err := o.targets(args)
	if err = cmp.Or(err, o.checkCombination()); err != nil {
		return setup, work, err
	}
	block, err := o.config.read(env)
	if err != nil {
		return setup, work, err
	}
	work = bench.Workload{Read: o.read, Validate: o.validate}
	switch {
	case o.cached:
		work.Residency = bench.Cached
	case o.uncached:
		work.Residency = bench.Uncached
	}
	if o.random {
		work.RandomBytes = int64(cmp.Or(o.blockSize, defaultRandomBytes))
	}
	block = o.override(block)
	if _, err := block.IO.Resolve(); err != nil {
		return setup, work, usageErrorf("--queue_depth and --io_parallel: %w", err)
	}
	setup = bench.Setup{Targets: targets, Bytes: int64(o.ioSize), GPU: o.gpu, Mode: o.mode, IO: aio.Config(block.IO)}
	if block.UseGDS && !o.fs.Changed("mode") {
		setup.Mode = gds.ModeCuFile
	}
	setup.HostRoom = hostmem.Room(os.DirFS("/"))
	return setup, work, nil
}

// override puts the flags that were given over the settings from --config.
func (o *benchOptions) override(b dsconfig.Block) dsconfig.Block {
	choose := func(name string, flag, file bool) bool { return flag || file && !o.fs.Changed(name) }
	blockSize := int(o.blockSize)
	// A small random read is one operation anyway, and staging buffers as small would only slow a GPU handle.
	if o.random && blockSize <= cmp.Or(b.IO.BlockSize, 1<<20) {
		blockSize = 0
	}
	return dsconfig.Block{UseGDS: choose("use_gds", o.useGDS, b.UseGDS), IO: hostio.Config{
		BlockSize:          cmp.Or(blockSize, b.IO.BlockSize),
		QueueDepth:         cmp.Or(int(o.queueDepth), b.IO.QueueDepth),
		Parallelism:        cmp.Or(int(o.parallelism), b.IO.Parallelism),
		SingleSubmit:       choose("single_submit", o.singleSubmit, b.IO.SingleSubmit),
		SequentialRequests: choose("sequential_requests", o.sequential, b.IO.SequentialRequests),
		Engine:             o.engine.Engine,
		Cache:              o.cache,
	}}
}

func (o *benchOptions) targets(args []string) (targets []bench.Target, err error) {
	mappings, err := o.mapping.with(args)
	switch {
	case err != nil:
		return nil, err
	case (o.folder == "") == (len(mappings) == 0):
		return nil, usageErrorf("give either --folder or --folder_to_device_mapping")
	case o.folder != "":
		for device := range min(max(int(o.handles), 1), maxHandles) {
			targets = append(targets, bench.Target{Folder: o.folder, Device: device})
		}
	case o.handles != 0 && int(o.handles) != len(mappings):
		return nil, usageErrorf("--multi_process is %d, but each mapping gets one handle and there are %d", o.handles, len(mappings))
	}
	for _, mapping := range mappings {
		colon := strings.LastIndexByte(mapping, ':')
		device, err := strconv.ParseUint(mapping[colon+1:], 10, 31)
		if colon < 1 || err != nil {
			return nil, usageErrorf("--folder_to_device_mapping %q: want FOLDER:GPU, such as /mnt/nvme0:0", mapping)
		}
		targets = append(targets, bench.Target{Folder: mapping[:colon], Device: int(device)})
	}
	return targets, nil
}
