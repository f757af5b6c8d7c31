//go:build cgo

package dl

/*
#cgo CFLAGS: -Wall -Wextra -Wno-unused-parameter
#cgo LDFLAGS: -ldl
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// dlerror belongs to the thread, and a goroutine can change threads between two calls. So each
// function returns a copy of it, which the caller frees.
typedef struct {
	void *value;
	const char *path;
	char *error;
} pdl_result;

static char *pdl_error(void) {
	const char *words = dlerror();
	return words ? strdup(words) : NULL;
}

static pdl_result pdl_open(const char *path, int flags) {
	pdl_result r = {dlopen(path, flags), path, NULL};
	struct link_map *map;
	if (!r.value)
		r.error = pdl_error();
	else if (dlinfo(r.value, RTLD_DI_LINKMAP, &map) == 0)
		r.path = map->l_name;
	return r;
}

static pdl_result pdl_symbol(void *handle, const char *name) {
	dlerror();
	pdl_result r = {dlsym(handle, name), NULL, NULL};
	if (!r.value)
		r.error = pdl_error();
	return r;
}

// The first object is the program. One that is linked dynamically names its loader.
static int pdl_names_loader(struct dl_phdr_info *program, size_t size, void *answer) {
	for (int i = 0; i < program->dlpi_phnum; i++)
		*(int *)answer |= program->dlpi_phdr[i].p_type == PT_INTERP;
	return 1;
}

static int pdl_is_static(void) {
	int dynamic = 0;
	dl_iterate_phdr(pdl_names_loader, &dynamic);
	return !dynamic;
}

static char *pdl_close(void *handle) { return dlclose(handle) ? pdl_error() : NULL; }

static int64_t pdl_call(void *fn, void *message, size_t length) {
	return ((int64_t (*)(void *, size_t))fn)(message, length);
}
*/
import "C"

import (
	"errors"
	"unsafe"
)

func dlopen(path string, mode openMode) (handle unsafe.Pointer, loaded string, err error) {
	// glibc would load the library beside a second copy of itself, which crashes at the first use of threads.
	if C.pdl_is_static() != 0 {
		return nil, "", ErrStatic
	}
	flags := C.int(C.RTLD_NOW | C.RTLD_LOCAL)
	if mode == onlyIfLoaded {
		flags |= C.RTLD_NOLOAD
	} else if err := checkWhole(path); err != nil {
		// A copy that the process has already is not mapped again.
		if handle, loaded, absent := dlopen(path, onlyIfLoaded); absent == nil {
			return handle, loaded, nil
		}
		return nil, "", err
	}
	cpath := C.CString(path)
	defer C.free(unsafe.Pointer(cpath))
	r := C.pdl_open(cpath, flags)
	if r.value == nil {
		return nil, "", takeError(r.error, "not loaded")
	}
	return r.value, C.GoString(r.path), nil
}

func dlsym(handle unsafe.Pointer, name string) (unsafe.Pointer, error) {
	cname := C.CString(name)
	defer C.free(unsafe.Pointer(cname))
	r := C.pdl_symbol(handle, cname)
	if r.value == nil {
		return nil, takeError(r.error, "symbol "+name+" has a null address")
	}
	return r.value, nil
}

func dlclose(handle unsafe.Pointer) error {
	if words := C.pdl_close(handle); words != nil {
		return takeError(words, "")
	}
	return nil
}

func call(fn unsafe.Pointer, message []byte) int64 {
	return int64(C.pdl_call(fn, unsafe.Pointer(unsafe.SliceData(message)), C.size_t(len(message))))
}

func takeError(words *C.char, otherwise string) error {
	if words == nil {
		return errors.New(otherwise)
	}
	defer C.free(unsafe.Pointer(words))
	return errors.New(C.GoString(words))
}
