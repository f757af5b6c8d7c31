// A strict stand-in for libcufile. Its declarations are written apart from csrc/cufile/abi.h,
// so that a slip in either shows.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

#define API __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))

typedef struct {
	int code, cuda;
} status;
#define STATUS(code) ((status){code, 0})

enum {
	NOT_INITIALIZED = 5001, CUDA_FAILED = 5011, POINTER_RANGE = 5014, MAPPING_RANGE = 5017, FILE_TYPE = 5018,
	OPEN_FLAG = 5019, INVALID = 5022, BUFFER_TWICE = 5023, NO_BUFFER = 5024, ALREADY_OPEN = 5026, NO_FILE = 5027,
	FILE_TWICE = 5028, INTERNAL = 5030, PINNING = 5036, BATCH_FULL = 5037, NO_CONTEXT = 5047,
};
enum { PAGE = 4096, BATCH_LIMIT = 128, BOUNCE_BUFFERS = 64, MAX_GPUS = 16, BY_POSIX = -1 };

// The memory shared with Go. control.go has the same fields in the same order.
typedef _Atomic int64_t word;
struct settings {
	word nvfs, allow_compat, stats, dma, posix_writes, posix_async, uncounted_async, posix_max_bytes;
	word refuse_all, file_rules;
	struct { word device, inode, code; } file_rule[32];
	word buffer_limit, batch_limit, short_count, stream_result_set, stream_result;
	word fail_in, fail_code, fail_fired;
	char fail_function[64];
};
struct counts {
	word opens, files, buffers, batches, streams;
};
struct tally {
	word dma_reads, posix_reads, dma_writes, posix_writes;
	word calls[64];
};
struct control {
	word size, owner, generation;
	struct settings set;
	struct counts live;
	struct tally tally;
	char functions[64][64];
	word violations;
	char violation[32][256];
};
extern struct control *control;
extern struct counts *live;
extern pthread_mutex_t lock; // guards every list; never held across I/O or a CUDA call

void violate(const char *format, ...) __attribute__((format(printf, 1, 2)));
void count_call(const char *function);
// injected counts a call, and returns the code with which it is to fail, or 0.
int injected(const char *function);
bool is_open(const char *function);
status failure(int code);
#define ENTER() for (int code_ = injected(__func__); code_;) return failure(code_)
#define NEED_OPEN() if (!is_open(__func__)) return STATUS(NOT_INITIALIZED)

struct cuda {
	int (*attributes)(unsigned, const int *, void **, uintptr_t);
	int (*get_context)(void **);
	int (*add_callback)(void *, void (*)(void *, int, void *), void *, unsigned);
	char *(*backing)(uintptr_t, size_t);
	int (*wait_unrelaxed)(void);
	int (*device_count)(int *), (*uuid)(void *, int);
};
// cuda returns NULL until somebody else has loaded the CUDA double.
const struct cuda *cuda(void);

struct file {
	struct file *next;
	int fd;
	dev_t device;
	ino_t inode;
	_Atomic int busy;
};

// A job is one checked transfer.
struct job {
	const char *function;
	bool write;
	struct file *file;
	uintptr_t base;
	size_t size;
	off_t at, skip;
	int gpu; // -1 for host memory
};
// admit checks a job and fills in gpu. On success the file is busy until finish.
status admit(struct job *j);
void finish(struct job *j);
status locate(struct job *j);
// on_own_thread stands for giving j to the thread pool. It fails if that ruins a graph capture.
bool on_own_thread(const struct job *j);
// run returns a count, or a negated errno or code. It makes no CUDA call, so a callback may use it.
ssize_t run(const struct job *j);

int file_rule(const struct file *f);
void count_transfer(const struct job *j, ssize_t result);
int batch_limit(void);
