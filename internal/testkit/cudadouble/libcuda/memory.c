// Device memory, and registered host memory.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "double.h"

enum { JUNK = 0xDB, JUNK_LIMIT = 8 << 20, SMALL_ALIGNMENT = 512, LARGE_ALIGNMENT = 2 << 20 };

static region *regions; // newest first

// No process has addresses this high. They are never reused, and neighbours touch.
static devptr next_address = 0x00D0000000000000;

region *find_region(devptr ptr) {
	region *r = regions;
	while (r && ptr - r->base >= r->size)
		r = r->next;
	return r;
}

static void account(const region *r, int sign) {
	if (r->kind == HOST) {
		r->device->pinned += sign * (int64_t)r->size;
	} else if (r->kind != RESERVED) {
		r->device->allocations += sign;
		r->device->bytes += sign * (int64_t)r->size;
	}
}

region *add_region(region wanted) {
	region *r = malloc(sizeof *r);
	if (!r)
		return NULL;
	*r = wanted;
	r->next = regions;
	account(r, 1);
	return regions = r;
}

void remove_region(region *r) {
	region **link = &regions;
	while (*link != r)
		link = &(*link)->next;
	*link = r->next;
	account(r, -1);
	if (r->kind != HOST && r->kind != PIECE)
		munmap(r->backing, r->size);
	free(r);
}

region *add_address_range(int kind, size_t size, device *d) {
	char *backing = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (backing == MAP_FAILED)
		return NULL;
	if (size <= JUNK_LIMIT)
		memset(backing, JUNK, size);
	devptr alignment = size < LARGE_ALIGNMENT ? SMALL_ALIGNMENT : LARGE_ALIGNMENT;
	devptr base = (next_address + alignment - 1) & -alignment;
	next_address = base + size;
	region *r = add_region((region){.kind = kind, .base = base, .size = size, .backing = backing, .device = d});
	if (!r)
		munmap(backing, size);
	return r;
}

int allocate(const call *c, int kind, devptr *ptr, size_t size) {
	if (size == 0)
		return INVALID_VALUE;
	if (size > (size_t)(state.capacity - c->device->bytes))
		return OUT_OF_MEMORY;
	region *r = add_address_range(kind, size, c->device);
	if (!r)
		return OUT_OF_MEMORY;
	*ptr = r->base;
	return OK;
}

int find_backing(const call *c, devptr ptr, size_t size, char **backing) {
	region *first = find_region(ptr);
	for (region *r = first;;) {
		if (!r || r->kind == HOST || r->kind == RESERVED || (r != first && (!r->reservation || r->reservation != first->reservation)))
			return misuse(c, INVALID_VALUE, "%zu bytes at %#llx are not within one device allocation", size, ptr);
		if (r->device != c->device)
			return misuse(c, INVALID_VALUE, "%#llx is on another device than the current context", ptr);
		if (r->base + r->size - ptr >= size)
			break;
		r = find_region(r->base + r->size);
	}
	*backing = first->backing + (ptr - first->base);
	return OK;
}

API cuMemGetInfo_v2(size_t *available, size_t *total) {
	BEGIN(NEEDS_CONTEXT);
	*available = (size_t)(state.capacity - c.device->bytes);
	*total = (size_t)state.capacity;
	return OK;
}

API cuMemAlloc_v2(devptr *ptr, size_t size) {
	BEGIN(NEEDS_CONTEXT | UNSAFE);
	return allocate(&c, PLAIN, ptr, size);
}

API cuMemFree_v2(devptr ptr) {
	BEGIN(NEEDS_CONTEXT | ACTS_ANYWAY | UNSAFE);
	region *r = find_region(ptr);
	if (!r || r->base != ptr || (r->kind != PLAIN && r->kind != POOL))
		return misuse(&c, INVALID_VALUE, "%#llx is not the start of a live allocation", ptr);
	if (r->device != c.device)
		return misuse(&c, INVALID_VALUE, "%#llx is on another device than the current context", ptr);
	drain();
	remove_region(r);
	return c.fault;
}

API cuMemHostRegister_v2(void *host, size_t size, unsigned flags) {
	BEGIN(NEEDS_CONTEXT | UNSAFE);
	devptr base = (uintptr_t)host;
	if (!host || !size)
		return INVALID_VALUE;
	if (flags != 1)
		return misuse(&c, INVALID_VALUE, "flags %#x: only portable memory is modelled", flags);
	for (region *r = regions; r; r = r->next)
		if (base < r->base + r->size && r->base < base + size)
			return misuse(&c, ALREADY_REGISTERED, "%zu bytes at %p overlap registered memory", size, host);
	return add_region((region){.kind = HOST, .base = base, .size = size, .device = c.device}) ? OK : OUT_OF_MEMORY;
}

API cuMemHostUnregister(void *host) {
	BEGIN(NEEDS_CONTEXT | ACTS_ANYWAY | UNSAFE);
	region *r = find_region((uintptr_t)host);
	if (!r || r->kind != HOST || r->base != (uintptr_t)host)
		return misuse(&c, NOT_REGISTERED, "%p is not the start of registered memory", host);
	drain();
	remove_region(r);
	return c.fault;
}
