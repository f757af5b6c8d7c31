// Opening, closing, properties, settings and statistics.
#include "double.h"

enum { P_STATS = 0, P_DIRECT_IO = 5, P_CACHE = 6, P_BUFFER_CACHE = 7, P_PINNED = 8, P_BATCH = 9, P_POLL = 10, P_TIMEOUT = 11 };
enum { B_POLL = 0, B_ALLOW_COMPAT = 1 };

// What the program set and what was counted, until the test's next Reset.
static struct state {
	int64_t generation;
	size_t sizes[12];
	bool bools[12], level_set, started, was_reset;
	char strings[3][256];
	uint64_t totals[64], gpus[MAX_GPUS][29];
} current = {.generation = -1};

static struct state *hold(void) {
	pthread_mutex_lock(&lock);
	if (current.generation != control->generation)
		current = (struct state){.generation = control->generation, .sizes = {[P_DIRECT_IO] = 16384,
			[P_CACHE] = 131072, [P_BUFFER_CACHE] = 1024, [P_PINNED] = 33554432, [P_POLL] = 4, [P_TIMEOUT] = 5}};
	if (!current.level_set) current.sizes[P_STATS] = control->set.stats ? 3 : 0;
	current.started |= !current.level_set && control->set.stats;
	current.sizes[P_BATCH] = batch_limit();
	current.bools[B_ALLOW_COMPAT] = control->set.allow_compat || !control->set.nvfs;
	return &current;
}

static status release(int code) {
	pthread_mutex_unlock(&lock);
	return STATUS(code);
}

int batch_limit(void) { return control->set.batch_limit ? control->set.batch_limit : BATCH_LIMIT; }

API status cuFileDriverOpen(void) {
	const char *fault = getenv("PENSTOCK_CUFILE_DOUBLE_OPEN");
	if (fault && strcmp(fault, "abort") == 0) abort();
	while (fault && strcmp(fault, "hang") == 0) pause();
	ENTER();
	live->opens++;
	return STATUS(0);
}

API status cuFileDriverClose_v2(void) {
	int code = injected(__func__);
	NEED_OPEN();
	if (--live->opens == 0 && live->files + live->buffers + live->batches + live->streams > 0)
		violate("cuFileDriverClose: files, buffers, batches or streams are still registered");
	return code ? failure(code) : STATUS(0);
}

API long cuFileUseCount(void) { return live->opens; }

struct properties {
	unsigned major, minor;
	size_t poll, direct_io;
	unsigned storage, control, features, cache, buffer_cache, pinned, batch, timeout;
};

API status cuFileDriverGetProperties(struct properties *p) {
	enum { NVME = 1 << 4, ALL_FEATURES = 0xf };
	ENTER();
	struct state *s = hold();
	bool nvfs = control->set.nvfs;
	*p = (struct properties){nvfs ? 2 : 0, nvfs ? 26 : 0, s->sizes[P_POLL], s->sizes[P_DIRECT_IO], nvfs ? NVME : 0,
		s->bools[B_POLL] | s->bools[B_ALLOW_COMPAT] << 1, ALL_FEATURES, s->sizes[P_CACHE], s->sizes[P_BUFFER_CACHE],
		s->sizes[P_PINNED], s->sizes[P_BATCH], s->sizes[P_TIMEOUT]};
	return release(0);
}

// Like cuFile 1.17, the setters succeed and do nothing while the driver is open.
static status set_kib(int which, size_t kib) {
	if (kib == 0 || kib % 4) return STATUS(INVALID);
	struct state *s = hold();
	if (!live->opens) s->sizes[which] = kib;
	return release(0);
}

API status cuFileDriverSetMaxDirectIOSize(size_t kib) { ENTER(); return set_kib(P_DIRECT_IO, kib); }
API status cuFileDriverSetMaxCacheSize(size_t kib) { ENTER(); return set_kib(P_CACHE, kib); }
API status cuFileDriverSetMaxPinnedMemSize(size_t kib) { ENTER(); return set_kib(P_PINNED, kib); }

API status cuFileDriverSetPollMode(bool poll, size_t kib) {
	ENTER();
	status result = set_kib(P_POLL, kib);
	if (result.code || live->opens) return result;
	hold()->bools[B_POLL] = poll;
	return release(0);
}

void count_transfer(const struct job *j, ssize_t result) {
	// Positions of 64-bit words in the totals, and in one GPU's counters after its UUID.
	enum { T_OPS = 0, T_BYTES = 12, G_WRITES = 13, G_BYTES = 0, G_ALL = 4, G_NVFS = 6, G_POSIX = 7 };
	struct settings *set = &control->set;
	struct tally *t = &control->tally;
	bool dma = j->gpu >= 0 && set->nvfs && (!set->allow_compat || (set->dma && file_rule(j->file) != BY_POSIX));
	bool async = strstr(j->function, "Batch") || strstr(j->function, "Async");
	if ((j->write && set->posix_writes) || (async && set->posix_async) || (int64_t)j->size <= set->posix_max_bytes) dma = false;
	if (result >= 0) ++*(j->write ? (dma ? &t->dma_writes : &t->posix_writes) : (dma ? &t->dma_reads : &t->posix_reads));
	struct state *s = hold();
	if (s->sizes[P_STATS]) {
		s->totals[T_OPS + 2 * j->write + (result < 0)]++;
		if (result > 0) s->totals[T_BYTES + j->write] += result;
		bool by_gpu = s->started && s->sizes[P_STATS] == 3 && !(async && set->uncounted_async);
		if (by_gpu && result >= 0 && j->gpu >= 0 && j->gpu < MAX_GPUS) {
			uint64_t *g = s->gpus[j->gpu] + (j->write ? G_WRITES : 0);
			g[G_BYTES] += result;
			g[G_ALL]++;
			g[dma ? G_NVFS : G_POSIX]++;
		}
	}
	release(0);
}

#ifndef WITHOUT_NEWER
API status cuFileGetVersion(int *version) { ENTER(); *version = 1150; return STATUS(0); }

#define PARAMETER(table, action) \
	ENTER(); \
	if (p >= COUNT(current.table)) return STATUS(INVALID); \
	struct state *s = hold(); \
	action; \
	return release(0)
#define WHILE_CLOSED(action) if (live->opens) return release(ALREADY_OPEN); action

API status cuFileGetParameterSizeT(unsigned p, size_t *v) { PARAMETER(sizes, *v = s->sizes[p]); }
API status cuFileGetParameterBool(unsigned p, bool *v) { PARAMETER(bools, *v = s->bools[p]); }
API status cuFileGetParameterString(unsigned p, char *v, int n) { PARAMETER(strings, strncpy(v, s->strings[p], n)); }
API status cuFileSetParameterSizeT(unsigned p, size_t v) {
	PARAMETER(sizes, WHILE_CLOSED(s->sizes[p] = v; s->level_set |= p == P_STATS));
}
API status cuFileSetParameterBool(unsigned p, bool v) { PARAMETER(bools, WHILE_CLOSED(s->bools[p] = v)); }
API status cuFileSetParameterString(unsigned p, const char *v) {
	PARAMETER(strings, WHILE_CLOSED(strncpy(s->strings[p], v, sizeof s->strings[p] - 1)));
}

API status cuFileGetStatsLevel(int *level) { ENTER(); *level = hold()->sizes[P_STATS]; return release(0); }

static void zero_counts(struct state *s) {
	memset(s->totals, 0, sizeof s->totals);
	memset(s->gpus, 0, sizeof s->gpus);
}

// As in cuFile 1.17, the first start zeroes the counts, and a stop discards them and the level.
// A start after a reset, with no stop between, zeroes both and reports success.
API status cuFileStatsStart(void) {
	ENTER();
	NEED_OPEN();
	struct state *s = hold();
	if (!s->started || s->was_reset) zero_counts(s);
	if (s->was_reset) {
		s->sizes[P_STATS] = 0;
		s->level_set = true;
	}
	s->started = true;
	return release(0);
}

API status cuFileStatsStop(void) {
	ENTER();
	NEED_OPEN();
	struct state *s = hold();
	zero_counts(s);
	s->sizes[P_STATS] = 0;
	s->level_set = true;
	s->started = s->was_reset = false;
	return release(0);
}

API status cuFileSetStatsLevel(int level) {
	ENTER();
	if (level < 0 || level > 3) return STATUS(INVALID);
	struct state *s = hold();
	s->sizes[P_STATS] = level;
	s->level_set = true;
	return release(0);
}

API status cuFileStatsReset(void) {
	ENTER();
	NEED_OPEN();
	struct state *s = hold();
	zero_counts(s);
	s->was_reset = s->started;
	return release(0);
}

struct stats {
	uint64_t totals[64], histograms[64];
	uint32_t gpu_count;
	struct {
		char uuid[16];
		uint64_t counters[29];
	} gpus[MAX_GPUS];
};

static status get_stats(size_t level, void *out, size_t size) {
	struct stats all = {0};
	const struct cuda *cu = level == 3 ? cuda() : NULL;
	int gpus = 0, result = 0;
	if (cu) result = cu->device_count(&gpus);
	for (int i = 0; !result && i < gpus && i < MAX_GPUS; i++) result = cu->uuid(all.gpus[all.gpu_count++].uuid, i);
	if (result) return (status){CUDA_FAILED, result};
	struct state *s = hold();
	if (s->sizes[P_STATS] < level) return release(INVALID);
	if (!s->started) all.gpu_count = 0;
	memcpy(all.totals, s->totals, sizeof all.totals);
	for (int i = 0; i < MAX_GPUS; i++) memcpy(all.gpus[i].counters, s->gpus[i], sizeof s->gpus[i]);
	memcpy(out, &all, size);
	return release(0);
}

API status cuFileGetStatsL1(void *out) { ENTER(); NEED_OPEN(); return get_stats(1, out, 64 * 8); }
API status cuFileGetStatsL2(void *out) { ENTER(); NEED_OPEN(); return get_stats(2, out, 128 * 8); }
API status cuFileGetStatsL3(void *out) { ENTER(); NEED_OPEN(); return get_stats(3, out, sizeof(struct stats)); }
#endif
