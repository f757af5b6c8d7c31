//go:build linux

package main

// A process runs one kind of call. Each function that can fail returns NULL, or a message that is never freed.

// #include <stdint.h>
import "C"

import (
	"maps"
	"slices"
	"strings"
)

// trialBytes is above the size at which cuFile shares a call among its own threads.
const trialBytes = 24 << 20

var current *trial

func message(err error) *C.char {
	if err == nil {
		return nil
	}
	return C.CString(err.Error())
}

//export guest_kinds
func guest_kinds() *C.char {
	return C.CString(strings.Join(slices.Sorted(maps.Keys(kinds)), " "))
}

//export guest_prepare
func guest_prepare(kind, dir *C.char) *C.char {
	current = prepare(C.GoString(kind), C.GoString(dir), trialBytes)
	return message(current.err)
}

//export guest_call
func guest_call() *C.char { return message(current.call()) }

//export guest_refusal
func guest_refusal(stream C.uintptr_t) *C.char {
	return message(refusal(current, uintptr(stream)))
}

//export guest_finish
func guest_finish() *C.char { return message(current.finish()) }
