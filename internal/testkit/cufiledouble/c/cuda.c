// The way to device memory, which is the CUDA double and nothing else.
#include "double.h"

#include <dlfcn.h>

const struct cuda *cuda(void) {
	static pthread_mutex_t once = PTHREAD_MUTEX_INITIALIZER;
	static struct cuda table;
	static void *library;
	pthread_mutex_lock(&once);
	const char *path = library ? NULL : getenv("PENSTOCK_CUDA_LIBRARY");
	if (path && *path && (library = dlopen(path, RTLD_NOW | RTLD_NOLOAD))) {
#define BIND(member, symbol) if (!(table.member = dlsym(library, symbol))) violate("the CUDA double lacks " symbol)
		BIND(attributes, "cuPointerGetAttributes");
		BIND(get_context, "cuCtxGetCurrent");
		BIND(add_callback, "cuStreamAddCallback");
		BIND(backing, "double_backing");
		BIND(wait_unrelaxed, "double_wait_unrelaxed");
		BIND(device_count, "cuDeviceGetCount");
		BIND(uuid, "cuDeviceGetUuid_v2");
	}
	const struct cuda *found = library ? &table : NULL;
	pthread_mutex_unlock(&once);
	return found;
}

status locate(struct job *j) {
	enum { CONTEXT = 1, MEMORY_TYPE = 2, ORDINAL = 9, ON_DEVICE = 2, CUDA_NOT_INITIALIZED = 3 };
	j->gpu = -1;
	const struct cuda *cu = cuda();
	if (!cu) return STATUS(0);
	void *owner = NULL, *context = NULL;
	int type = 0, ordinal = 0;
	int result = cu->attributes(3, (int[]){CONTEXT, MEMORY_TYPE, ORDINAL}, (void *[]){&owner, &type, &ordinal}, j->base);
	if (result == CUDA_NOT_INITIALIZED || (result == 0 && type != ON_DEVICE)) return STATUS(0);
	if (result || (result = cu->get_context(&context))) return (status){CUDA_FAILED, result};
	if (!context || (owner && owner != context)) {
		violate("%s: device memory, with %s context current", j->function, context ? "another" : "no");
		return STATUS(NO_CONTEXT);
	}
	if (j->size && !cu->backing(j->base, j->skip + j->size)) {
		violate("%s: %zu bytes at offset %jd leave the allocation", j->function, j->size, (intmax_t)j->skip);
		return STATUS(POINTER_RANGE);
	}
	j->gpu = ordinal;
	return STATUS(0);
}

bool on_own_thread(const struct job *j) { return j->gpu < 0 || !cuda()->wait_unrelaxed(); }
