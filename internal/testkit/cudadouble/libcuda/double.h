// What the files of the double share. It does not include csrc/cuda/abi.h, so that a mistake there
// is not repeated here. One lock guards all state.
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define API __attribute__((visibility("default"))) int

enum {
	OK = 0,
	INVALID_VALUE = 1,
	OUT_OF_MEMORY = 2,
	NOT_INITIALIZED = 3,
	NO_DEVICE = 100,
	INVALID_DEVICE = 101,
	INVALID_CONTEXT = 201,
	INVALID_HANDLE = 400,
	NOT_FOUND = 500,
	NOT_READY = 600,
	CONTEXT_IS_DESTROYED = 709,
	ALREADY_REGISTERED = 712,
	NOT_REGISTERED = 713,
	NOT_PERMITTED = 800,
	CAPTURE_UNSUPPORTED = 900,
	CAPTURE_INVALIDATED = 901,
	CAPTURE_IMPLICIT = 906,
	CAPTURE_WRONG_THREAD = 908,
};

enum { MAX_DEVICES = 8 };

typedef unsigned long long devptr;
typedef struct device device;
typedef struct op op;

// A lane runs its operations in order. A mark is a place in a lane.
typedef struct lane {
	op *head, *tail;
	uint64_t submitted, completed;
	struct lane *next_ready;
} lane;

typedef struct {
	lane *lane;
	uint64_t ticket;
} mark;

// A stream or an event.
typedef struct {
	enum { DESTROYED, STREAM, EVENT } kind;
	device *device;
	lane own;
	mark last;
	struct graph *capture; // in progress on this stream
	bool blocking;         // it synchronises with the legacy stream
} object;

// A device's address is also the handle of its primary context.
struct device {
	int64_t retains, touched, allocations, bytes, pinned, streams, events, pending;
	int broken; // the sticky error
	lane only;  // for CUDA_DEVICE_MAX_CONNECTIONS=1
	object legacy;
};

struct op {
	enum { MARKER, COPY, FILL, CALLBACK, HOST_FUNCTION } kind;
	void *to;
	const void *from;
	size_t size;
	unsigned char fill;
	void *staged; // freed with the operation
	void (*callback)(object *, int, void *);
	void (*host_function)(void *);
	void *data;
	object *handle; // the stream as the caller named it
	mark after;
	device *device;
	int64_t queued_ns;
	op *next;
};

extern struct state {
	pthread_mutex_t lock;
	pthread_cond_t progress; // an operation finished, or the driver is free again
	bool initialized, one_connection, draining, translates_host_addresses;
	int device_count;
	int64_t capacity, delay_ns, pending, calls, pinned_traffic, pageable_traffic;
	device devices[MAX_DEVICES];
} state;

// entry.c
enum {
	NEEDS_CONTEXT = 1,
	ACTS_ANYWAY = 2, // a fault is reported after the call has had its effect
	THREAD_ONLY = 4, // cannot fail on a live context, so fails only when a fault names it
	BEFORE_INIT = 8,
	UNSAFE = 16, // forbidden beside a capture, unless the thread is relaxed
};

typedef struct {
	const char *name;
	int refused, fault;
	device *device; // of the current context
} call;

extern __thread bool in_callback;
call enter(const char *name, int flags);
void leave(call *c);
int misuse(const call *c, int code, const char *format, ...) __attribute__((format(printf, 3, 4)));

// BEGIN holds the lock until the function returns, and declares c.
#define BEGIN(flags)                                                 \
	call c __attribute__((cleanup(leave))) = enter(__func__, flags); \
	if (c.refused)                                                   \
	return c.refused

#define TRY(step)            \
	do {                     \
		int failed = (step); \
		if (failed)          \
			return failed;   \
	} while (0)

// capture.c
int check_unsafe(const call *c);
int check_not_capturing(const call *c, object *stream);
int capture(object *stream, op work);

// context.c
device *current_device(void);

// engine.c
int start_engine(void);
void wake_engine(void);
int submit(object *stream, op work);
bool passed(mark m);
void await(mark m);
void drain(void);

// stream.c
int resolve_stream(const call *c, object *handle, object **stream);
int find_stream(const call *c, object *handle, object **stream); // which must not be capturing

// memory.c
typedef struct region {
	enum { PLAIN, POOL, RESERVED, PIECE, HOST } kind;
	devptr base;
	size_t size;
	char *backing;
	device *device;
	struct region *reservation, *next;
} region;

region *find_region(devptr ptr); // a piece in preference to its reservation
region *add_region(region r);
void remove_region(region *r);
region *add_address_range(int kind, size_t size, device *d);
int allocate(const call *c, int kind, devptr *ptr, size_t size);
int find_backing(const call *c, devptr ptr, size_t size, char **backing);
