//go:build linux

package engine

import (
	"fmt"
	"os"
	"runtime"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit"
)

// BenchmarkUring reads cached 4 KiB blocks, so that the time is the engine's and not the disk's.
func BenchmarkUring(b *testing.B) {
	const block = 4096
	for _, depth := range []int{1, 32} {
		b.Run(fmt.Sprint("depth=", depth), func(b *testing.B) {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			f, err := os.Open(testkit.File(b, testkit.Random(1, depth*block)))
			testkit.Check(b, err)
			defer func() { testkit.Check(b, f.Close()) }()
			q, err := Open(Uring, depth)
			if err != nil {
				testkit.Lacks(b, testkit.Uring, "%v", err)
			}
			defer func() { testkit.Check(b, q.Close()) }()
			file, buf := &Descriptor{File: f, FD: int(f.Fd())}, make([]byte, depth*block)
			b.SetBytes(int64(len(buf)))
			for b.Loop() {
				for tag := range depth {
					q.Push(Op{Tag: tag, File: file, Buf: buf[tag*block:][:block], Off: int64(tag * block)})
				}
				for _, c := range q.Wait(depth) {
					if c.N != block {
						b.Fatalf("%+v", c)
					}
				}
			}
		})
	}
}
