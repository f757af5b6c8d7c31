package aio

import (
	"log/slog"

	"github.com/penstock-go/penstock/internal/core/engine"
	"github.com/penstock-go/penstock/internal/core/hostio"
)

// Config holds a handle's settings. A zero field takes its tuned default.
type Config struct {
	// BlockSize is the most bytes in one operation, DeepSpeed's block_size: 512 to 1 GiB, and 1 MiB by
	// default. It is rounded up to each file's alignment.
	BlockSize int
	// QueueDepth is the most operations that one worker has in flight, DeepSpeed's queue_depth. The
	// default gives the handle about 64 in all. QueueDepth times Parallelism is at most 4096. Raise it for a
	// mount whose server is far away.
	QueueDepth int
	// Parallelism is the number of workers, DeepSpeed's intra_op_parallelism: at most 1024, and by default
	// GOMAXPROCS, kept between 4 and 16.
	Parallelism int
	// MaxPending is the number of unfinished reads, or of unfinished writes, at which a Start method blocks,
	// until there is room or its context ends: at most 1,048,576, and 1024 by default.
	MaxPending int
	// SingleSubmit hands each operation to the kernel by itself: DeepSpeed's single_submit.
	SingleSubmit bool
	// SequentialRequests has a worker finish all its operations before it submits more: the opposite of
	// DeepSpeed's overlap_events.
	SequentialRequests bool

	Engine Engine
	Cache  CacheMode

	// Logger, if set, is told of the first fallback of each reason.
	Logger *slog.Logger `json:"-"`
}

// An Engine is a way to have many operations in flight. As text it is auto, threads, kernel-aio or io_uring.
type Engine = engine.Kind

const (
	// EngineAuto gives direct I/O to the best engine that is built and allowed, and has the workers copy
	// cached data themselves. A file on FUSE or a network file system gets threads, since the kernel's engines
	// can block there, and one on Mountpoint for S3 is read in order, to keep its prefetch.
	EngineAuto Engine = engine.Auto
	// EngineThreads blocks a thread in each operation. It is pure Go, and always there.
	EngineThreads Engine = engine.Threads
	// EngineKernelAIO is the async_io op. The kernel runs its buffered operations one at a time, and on FUSE
	// often the direct ones too.
	EngineKernelAIO Engine = engine.KernelAIO
	// EngineUring is the io_uring op, which needs Linux 5.6.
	EngineUring Engine = engine.Uring
)

// A CacheMode says how the page cache is used. As text it is auto, direct or buffered.
type CacheMode = hostio.CacheMode

const (
	// CacheAuto reads what is in the page cache from there. Other reads, and writes, use O_DIRECT where
	// the file system has it, so they do not warm the cache. A file of which the kernel will not say what is
	// cached is read through the cache.
	CacheAuto CacheMode = hostio.CacheAuto
	// CacheDirect uses O_DIRECT or fails. Only the unaligned ends of a write go through the cache.
	CacheDirect CacheMode = hostio.CacheDirect
	// CacheBuffered always goes through the page cache, and warms it.
	CacheBuffered CacheMode = hostio.CacheBuffered
)
