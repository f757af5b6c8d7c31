package main

import (
	"cmp"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/aio"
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
	config  settingsFlags
	memory  measuredFlags

	ioSize, blockSize                       sizeFlag
	queueDepth, parallelism, handles, loops countFlag
	warmupLoops                             uint16

	singleSubmit, sequential                       bool
	read, random, cached, uncached, validate, json bool
}

func (o *benchOptions) declare(fs *pflag.FlagSet) {
	*o = benchOptions{fs: fs, mapping: listFlag{fs: fs}, ioSize: 1 << 30, loops: 3}
	fs.StringVar(&o.folder, "dir", "", "the `folder` for the test file")
	fs.Var(&o.mapping, "folder-to-device-mapping", "instead of --dir, one or more `FOLDER:GPU`, all at work at once")
	fs.Var(&o.ioSize, "size", "the bytes that each handle moves in a loop; K, M and G are powers of 1024")
	fs.BoolVar(&o.read, "read", false, "read (default: write and sync)")
	fs.Var(&o.blockSize, "block-size", "the bytes in one operation (default: the library's; 4K with --random)")
	fs.Var(&o.queueDepth, "queue-depth", "operations in flight for each worker (default: the library's)")
	fs.Var(&o.parallelism, "io-parallel", "workers for each handle (default: the library's)")
	fs.BoolVar(&o.singleSubmit, "single-submit", false, "hand each operation to the kernel by itself")
	fs.BoolVar(&o.sequential, "sequential-requests", false, "finish a worker's operations before submitting more")
	fs.Var(&o.handles, "multi-process", "handles at work at once in this process, each with its own file; on a GPU each, if any")
	fs.Var(&o.loops, "loops", "timed loops")
	fs.Uint16Var(&o.warmupLoops, "warmup-loops", 1, "`N` loops before those")
	fs.BoolVar(&o.validate, "validate", false, "check every byte after every loop, outside the timing")
	o.memory.declare(fs)
	fs.BoolVar(&o.cached, "cached", false, "read a file that is in the page cache")
	fs.BoolVar(&o.uncached, "uncached", false, "read a file that is not, or fail (default: uncached if the file system can)")
	fs.BoolVar(&o.random, "random", false, "read each block once, in a random order")
	o.config.declare(fs)
	fs.BoolVar(&o.json, "json", false, "print the report as JSON")
}

func (o *benchOptions) checkCombination() error {
	switch {
	case !o.read && (o.random || o.cached || o.uncached):
		return usageErrorf("--random, --cached and --uncached are for reads: add --read")
	case o.cached && o.uncached:
		return usageErrorf("give --cached or --uncached, not both")
	case o.handles > maxHandles:
		return usageErrorf("--multi-process is %d, and at most %d", o.handles, maxHandles)
	case o.blockSize != 0 && (o.blockSize < 512 || o.blockSize > 1<<30):
		return usageErrorf("--block-size is %s, outside the limits of 512 to 1G", &o.blockSize)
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
		return setup, work, usageErrorf("--queue-depth and --io-parallel: %w", err)
	}
	setup = bench.Setup{Targets: targets, Bytes: int64(o.ioSize), IO: aio.Config(block.IO), HostRoom: hostmem.Room(os.DirFS("/"))}
	setup.GPU, setup.Mode, err = o.memory.resolve(block.UseGDS)
	return setup, work, err
}

// override puts the flags that were given over the settings from --config.
func (o *benchOptions) override(b dsconfig.Block) dsconfig.Block {
	choose := func(name string, flag, file bool) bool { return flag || file && !o.fs.Changed(name) }
	blockSize := int(o.blockSize)
	// A small random read is one operation anyway, and staging buffers as small would only slow a GPU handle.
	if o.random && blockSize <= cmp.Or(b.IO.BlockSize, 1<<20) {
		blockSize = 0
	}
	return dsconfig.Block{UseGDS: b.UseGDS, IO: hostio.Config{
		BlockSize:          cmp.Or(blockSize, b.IO.BlockSize),
		QueueDepth:         cmp.Or(int(o.queueDepth), b.IO.QueueDepth),
		Parallelism:        cmp.Or(int(o.parallelism), b.IO.Parallelism),
		SingleSubmit:       choose("single-submit", o.singleSubmit, b.IO.SingleSubmit),
		SequentialRequests: choose("sequential-requests", o.sequential, b.IO.SequentialRequests),
		Engine:             b.IO.Engine,
		Cache:              b.IO.Cache,
	}}
}

func (o *benchOptions) targets(args []string) (targets []bench.Target, err error) {
	mappings, err := o.mapping.with(args)
	switch {
	case err != nil:
		return nil, err
	case (o.folder == "") == (len(mappings) == 0):
		return nil, usageErrorf("give either --dir or --folder-to-device-mapping")
	case o.folder != "":
		for i := range min(max(int(o.handles), 1), maxHandles) {
			targets = append(targets, bench.Target{Folder: o.folder, Device: o.memory.device.ordinal + i})
		}
	case o.memory.device.ordinal != 0:
		return nil, usageErrorf("each mapping names its own GPU, so they do not go with --device %s", &o.memory.device)
	case o.handles != 0 && int(o.handles) != len(mappings):
		return nil, usageErrorf("--multi-process is %d, but each mapping gets one handle and there are %d", o.handles, len(mappings))
	}
	for _, mapping := range mappings {
		colon := strings.LastIndexByte(mapping, ':')
		device, err := strconv.ParseUint(mapping[colon+1:], 10, 31)
		if colon < 1 || err != nil {
			return nil, usageErrorf("--folder-to-device-mapping %q: want FOLDER:GPU, such as /mnt/nvme0:0", mapping)
		}
		targets = append(targets, bench.Target{Folder: mapping[:colon], Device: int(device)})
	}
	return targets, nil
}
