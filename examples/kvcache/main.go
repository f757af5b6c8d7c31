// Kvcache spills scattered blocks of a paged KV cache to a slab file and restores them, in stream order.
// Two sequences swap their blocks by way of the disk, and every byte is verified.
//
//	go run ./examples/kvcache -dir /mnt/nvme
package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"log"
	mathrand "math/rand/v2"
	"os"

	"github.com/penstock-go/penstock/gds"
)

const blockBytes = 64 << 10

func main() {
	dir := flag.String("dir", os.TempDir(), "the `folder` for the slab")
	blocks := flag.Int("blocks", 256, "blocks in each of the two sequences")
	flag.Parse()
	if *blocks < 1 {
		log.Fatal("-blocks must be at least 1")
	}
	if err := run(context.Background(), *dir, *blocks); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("spilled and restored %d blocks of %d KiB\n", 2**blocks, blockBytes>>10)
}

func run(ctx context.Context, dir string, perSequence int) error {
	h, err := gds.New(gds.Config{})
	if err != nil {
		return err
	}
	// A server would borrow its framework's pool and stream: h.Borrow and h.BorrowStream.
	pool, err := h.Alloc(2 * int64(perSequence) * blockBytes)
	if err != nil {
		return errors.Join(err, h.Close())
	}
	// Close waits for the transfers, so it comes before Free.
	return errors.Join(swapAndVerify(ctx, h, pool, dir), h.Close(), pool.Free())
}

func swapAndVerify(ctx context.Context, h *gds.Handle, pool *gds.Buffer, dir string) error {
	before := make([]byte, pool.Len())
	_, _ = rand.Read(before) // it cannot fail
	if err := pool.CopyFrom(before); err != nil {
		return err
	}
	// The block table: each sequence has half of the pool's blocks, in no order.
	table := mathrand.Perm(len(before) / blockBytes)
	blocks := make([]*gds.Buffer, len(table))
	for i, number := range table {
		var err error
		if blocks[i], err = pool.Slice(int64(number)*blockBytes, blockBytes); err != nil {
			return err
		}
	}
	half := len(blocks) / 2
	if err := swap(ctx, h, dir, blocks[:half], blocks[half:]); err != nil {
		return err
	}

	got := make([]byte, blockBytes)
	for i, block := range blocks {
		if err := block.CopyTo(got); err != nil {
			return err
		}
		partner := table[(i+half)%len(table)]
		if !bytes.Equal(got, before[partner*blockBytes:][:blockBytes]) {
			return fmt.Errorf("block %d does not hold what block %d did", table[i], partner)
		}
	}
	return nil
}

// swap waits for nothing between its four transfers. The stream keeps them in order, as it would the
// kernels between them.
func swap(ctx context.Context, h *gds.Handle, dir string, first, second []*gds.Buffer) error {
	stream, err := h.NewStream()
	if err != nil {
		return err
	}
	s, err := newSlab(h, stream, dir, len(first)+len(second), blockBytes)
	if err != nil {
		return err
	}
	firstSlots, firstSpill, err := s.spill(ctx, first)
	if err != nil {
		return err
	}
	secondSlots, secondSpill, err := s.spill(ctx, second)
	if err != nil {
		return err
	}
	requests := []*gds.Request{firstSpill, secondSpill, s.restore(ctx, firstSlots, second), s.restore(ctx, secondSlots, first)}
	s.release(firstSlots)
	s.release(secondSlots)

	// A failure lets the stream go on, so no token may leave the server before this.
	for _, request := range requests {
		if _, err := request.Wait(); err != nil {
			return err
		}
	}
	if err := s.trim(); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}
