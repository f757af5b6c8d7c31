//go:build zlib

package main

// #include <zlib.h>
import "C"

import (
	"context"
	"fmt"
	"slices"
	"unsafe"
)

func init() { sums["zlib"], trials["zlib"] = crc32, tryZlib }

func crc32(data []byte) uint32 {
	var sum C.uLong
	for part := range slices.Chunk(data, 1<<30) { // the length has 32 bits
		sum = C.crc32(sum, (*C.Bytef)(unsafe.SliceData(part)), C.uInt(len(part)))
	}
	return uint32(sum)
}

func tryZlib(context.Context) error {
	if sum := crc32([]byte("123456789")); sum != 0xcbf43926 {
		return fmt.Errorf("the sum of CRC-32's check string is %08x. Install zlib again", sum)
	}
	return nil
}
