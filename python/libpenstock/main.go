// Command libpenstock is the C library inside the Python package. The two ship together, so its ABI is free to change.
//
//	go build -buildmode=c-shared -o python/src/penstock/native/libpenstock.so ./python/libpenstock
//
// The exported functions only start, await and end calls, whose requests and results are JSON. To add a call, add a file
// whose init function gives it to [register], and make it from Python with penstock._library.call.
//
// Python chooses the number of each job and each object before Go hears of it. So a KeyboardInterrupt, which can come
// between any two bytecodes, never loses the number of something that has to be ended.
package main

import (
	_ "github.com/penstock-go/penstock/remote"    // http, https and hf
	_ "github.com/penstock-go/penstock/remote/s3" // s3
)

func main() {}
