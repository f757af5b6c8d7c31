// Allocates GPU memory and captures graphs as other libraries do, in whichever libcuda.so.1 the process has loaded.
// Each function takes 64-bit words, needs a current context, and gives the driver's result.
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

typedef unsigned long long u64;

enum { NOT_FOUND = 500, PIECE = 2 << 20 };

static void *symbol(const char *name) {
	void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
	if (!driver)
		return NULL;
	void *address = dlsym(driver, name);
	dlclose(driver);
	return address;
}

#define TRY(name, parameters, ...)                                 \
	do {                                                           \
		int(*function) parameters = symbol(#name);                 \
		int failed = function ? function(__VA_ARGS__) : NOT_FOUND; \
		if (failed)                                                \
			return failed;                                         \
	} while (0)

// words: the address (out), the size.
int64_t foreign_pool(u64 *words, size_t length) {
	(void)length;
	TRY(cuMemAllocAsync, (u64 *, size_t, void *), &words[0], words[1], NULL);
	TRY(cuStreamSynchronize, (void *), NULL);
	return 0;
}

// words: the address (out), the number of pieces, a bit for each one to map, the device.
int64_t foreign_map(u64 *words, size_t length) {
	(void)length;
	// Pinned memory with no shareable handle, located on the device, which may read and write it.
	_Alignas(8) int properties[8] = {1, 0, 1, (int)words[3]};
	int access[3] = {1, (int)words[3], 3};
	TRY(cuMemAddressReserve, (u64 *, size_t, size_t, u64, u64), &words[0], words[1] * PIECE, 0, 0, 0);
	for (u64 i = 0; i < words[1]; i++) {
		u64 handle = 0, at = words[0] + i * PIECE;
		if (!(words[2] >> i & 1))
			continue;
		TRY(cuMemCreate, (u64 *, size_t, const int *, u64), &handle, PIECE, properties, 0);
		TRY(cuMemMap, (u64, size_t, size_t, u64, u64), at, PIECE, 0, handle, 0);
		TRY(cuMemRelease, (u64), handle); // the mapping keeps the memory
		TRY(cuMemSetAccess, (u64, size_t, const int *, size_t), at, PIECE, access, 1);
	}
	return 0;
}

// words: as foreign_map left them.
int64_t foreign_unmap(u64 *words, size_t length) {
	(void)length;
	for (u64 i = 0; i < words[1]; i++)
		if (words[2] >> i & 1)
			TRY(cuMemUnmap, (u64, size_t), words[0] + i * PIECE, PIECE);
	TRY(cuMemAddressFree, (u64, size_t), words[0], words[1] * PIECE);
	return 0;
}

// words: the stream (out). It synchronises with the legacy stream, as one from cudaStreamCreate does.
int64_t foreign_blocking_stream(u64 *words, size_t length) {
	(void)length;
	TRY(cuStreamCreate, (u64 *, unsigned), &words[0], 0);
	return 0;
}

// words: this thread's context (out). It needs none.
int64_t foreign_current(u64 *words, size_t length) {
	(void)length;
	TRY(cuCtxGetCurrent, (u64 *), &words[0]);
	return 0;
}

// words: the stream, an address, a size, a value.
int64_t foreign_fill(u64 *words, size_t length) {
	(void)length;
	TRY(cuMemsetD8Async, (u64, unsigned char, size_t, u64), words[1], (unsigned char)words[3], words[2], words[0]);
	return 0;
}

// words: as for foreign_fill. Begins a capture in global mode, with that fill in it.
int64_t foreign_begin_capture(u64 *words, size_t length) {
	TRY(cuStreamBeginCapture_v2, (u64, int), words[0], 0);
	return foreign_fill(words, length);
}

// words: as for foreign_begin_capture, then the graph's number of nodes (out). Runs the graph too.
int64_t foreign_end_capture(u64 *words, size_t length) {
	(void)length;
	void *graph = NULL, *runnable = NULL;
	TRY(cuStreamEndCapture, (u64, void **), words[0], &graph);
	TRY(cuGraphGetNodes, (void *, void *, u64 *), graph, NULL, &words[4]);
	TRY(cuGraphInstantiateWithFlags, (void **, void *, u64), &runnable, graph, 0);
	TRY(cuGraphLaunch, (void *, u64), runnable, words[0]);
	TRY(cuStreamSynchronize, (u64), words[0]);
	TRY(cuGraphExecDestroy, (void *), runnable);
	TRY(cuGraphDestroy, (void *), graph);
	return 0;
}

// words: a capture mode for this thread, and then the one that it had. It needs no context.
int64_t foreign_exchange_mode(u64 *words, size_t length) {
	(void)length;
	int mode = (int)words[0];
	TRY(cuThreadExchangeStreamCaptureMode, (int *), &mode);
	words[0] = (u64)mode;
	return 0;
}

// words: the capture mode in which to allocate. The caller puts the thread's own back.
int64_t foreign_alloc_unrelaxed(u64 *words, size_t length) {
	u64 ptr = 0;
	foreign_exchange_mode(words, length);
	TRY(cuMemAlloc_v2, (u64 *, size_t), &ptr, 1);
	TRY(cuMemFree_v2, (u64), ptr);
	return 0;
}
