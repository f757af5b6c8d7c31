//go:build linux && cgo

package main

// #include <stdbool.h>
// #include <stdint.h>
import "C"

import (
	"time"
	"unsafe"
)

func bytesAt(p *C.char, n C.int64_t) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(p)), n) }

// penstock_start begins a call in the background, or does all of it if it is brief. Every start needs a penstock_end.
//
//export penstock_start
func penstock_start(id C.int64_t, name, request *C.char, length C.int64_t, brief C.bool) {
	startJob(jobID(id), C.GoString(name), append([]byte(nil), bytesAt(request, length)...), bool(brief))
}

// penstock_wait returns the length of a job's answer, or -1 if it has none after the timeout.
//
//export penstock_wait
func penstock_wait(id, milliseconds C.int64_t) C.int64_t {
	answer := findJob(jobID(id)).wait(time.Duration(milliseconds) * time.Millisecond)
	if answer == nil {
		return -1
	}
	return C.int64_t(len(answer))
}

// penstock_progress returns the bytes that a job has moved.
//
//export penstock_progress
func penstock_progress(id C.int64_t) C.int64_t {
	return C.int64_t(findJob(jobID(id)).moved.Load())
}

// penstock_end cancels a job that is still running, waits until it touches no memory, and copies its answer.
//
//export penstock_end
func penstock_end(id C.int64_t, answer *C.char, length C.int64_t) {
	copy(bytesAt(answer, length), endJob(jobID(id)))
}

// penstock_drop closes an object that Python no longer refers to.
//
//export penstock_drop
func penstock_drop(id C.int64_t) {
	_ = closeObject(objectID(id)) // a finalizer has nobody to tell
}

// penstock_set_environment takes NAME=VALUE pairs, each ended by a zero byte.
//
//export penstock_set_environment
func penstock_set_environment(pairs *C.char, length C.int64_t) {
	setEnvironment(string(bytesAt(pairs, length)))
}
