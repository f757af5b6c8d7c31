//go:build acme

package main

// #include <acme.h>
import "C"

import "unsafe"

func init() {
	sums["acme"] = func(data []byte) uint32 {
		return uint32(C.acme_sum(unsafe.Pointer(unsafe.SliceData(data)), C.size_t(len(data))))
	}
}
