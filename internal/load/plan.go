package load

import (
	"fmt"
	"io/fs"
	"slices"
	"syscall"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/crc"
	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A Selected is a tensor to load: a box of an entry, and its destination.
type Selected struct {
	// Tensor has the name and the shape that the caller gets. Its Data is the caller's own memory, which is exactly as long
	// as the tensor's span, or zero until the load places it.
	tensor.Tensor
	Entry  *tensor.Entry
	Start  []int64 // of the box, in the entry
	OnHost bool

	// NewPlan sets these.
	Bytes         int64
	Unverified    int64 // bytes that will be compared with no checksum
	checks        []check
	storageChecks []*storageCheck
	missing       int64 // bytes of its reads that have not arrived
}

func (s *Selected) memory() target.Data { return tensor.Memory(s.Data) }

// Rules are the options that shape a plan.
type Rules struct {
	// Verify compares every byte that has a checksum. RequireSums also refuses a tensor that has none, and reads all of
	// a storage that is wanted only in part.
	Verify, RequireSums bool
	// ExactReads is for a handle that is forced to use cuFile, which cannot drop a part of a read.
	ExactReads bool
	// Hashes has what a server states of each file. It is nil if there is nothing to compare.
	Hashes []FileHash
}

// A Plan is the reads that fill the selected tensors. It serves one load.
type Plan struct {
	Tensors []Selected
	Bytes   int64 // of all the tensors

	rules     Rules
	reads     []read    // in the order of the tensors. Each has at least one, which may be empty
	readBytes int64     // more than Bytes, if blocks are completed for their checksums
	covers    coverList // while the plan is made
	oneOfMany bool      // other ranks are probably loading the same files
}

// A read is rows of one file, and their place in a tensor.
type read struct {
	tensor, file int
	rows         aio.Rows
	shared       bool // other ranks read its pages too, so it goes through the page cache
	// keep, if set, is the part of rows that the tensor gets. The rest is read only to be summed.
	keep    *track.Rows
	sums    *crc.Blocks
	fill    track.Stretch // empty unless it is to stay in the page cache
	at      int64         // in the tensor's memory
	landing track.Spacing // if it has gaps there
	gather  *gather       // in place of those two, for a piece that has strides
	missing int64         // bytes that have not arrived
}

func bytesOf(rows aio.Rows) int64 { return rows.Size * rows.Count }

// endOf returns the offset after the last byte.
func endOf(rows aio.Rows) int64 { return rows.Off + (rows.Count-1)*rows.Stride + rows.Size }

// maxTotalBytes keeps sums of sizes from overflowing. A sparse file or a server can claim any length.
const maxTotalBytes = 1 << 60

// NewPlan takes over tensors.
func NewPlan(tensors []Selected, rules Rules) (*Plan, error) {
	p := &Plan{Tensors: tensors, rules: rules, reads: make([]read, 0, len(tensors))}
	for i := range tensors {
		t := &tensors[i]
		if t.Bytes = t.Size(); t.Bytes > maxTotalBytes-p.Bytes {
			return nil, fmt.Errorf("tensor %q: with it the tensors need more than %s: %w", tensor.Clip(t.Entry.Name), describeBytes(maxTotalBytes), syscall.ENOMEM)
		}
		p.Bytes += t.Bytes
	}
	p.oneOfMany, p.covers.partial = mostlySliced(tensors), map[*tensor.Piece]*cover{}
	for i := range tensors {
		if err := p.addTensor(i); err != nil {
			return nil, fmt.Errorf("tensor %q: %w: %w", tensor.Clip(tensors[i].Entry.Name), err, fs.ErrInvalid)
		}
	}
	p.addStorageChecks(p.covers.all)
	if rules.RequireSums {
		p.addStorageReads(p.covers.all)
	}
	p.covers = coverList{}
	hashed := p.orderHashes()
	for i := 0; i < len(p.reads) && len(hashed) > 0; i++ {
		if r := &p.reads[i]; hashed[r.file] != nil && r.sums == nil {
			tensors[r.tensor].Unverified -= r.tensorBytes()
		}
	}
	for i := 0; i < len(tensors) && rules.RequireSums; i++ {
		if t := &tensors[i]; t.Unverified > 0 {
			return nil, fmt.Errorf("tensor %q: %s: %w", tensor.Clip(t.Entry.Name), p.whyUnverified(t.Entry), fs.ErrInvalid)
		}
	}
	return p, checkOverlaps(tensors)
}

func (p *Plan) whyUnverified(e *tensor.Entry) string {
	why := "it has no checksums, and VerifyAll asks for them"
	if p.rules.Hashes != nil && p.rules.Hashes[e.Pieces[0].File].Stated() {
		why += ". Its file's hash counts only for a load that reads all of the file"
	}
	return why
}

// tensorBytes returns how much of its tensor a read without keep fills.
func (r *read) tensorBytes() int64 {
	if r.gather != nil {
		return r.gather.Bytes()
	}
	return bytesOf(r.rows)
}

// mostlySliced reports whether a load leaves out parts of entries that make up most of what it touches, as one rank of a
// tensor-parallel job does. A load that trims one tensor, or takes all of one in several parts, does not. The parts of an
// entry follow each other.
func mostlySliced(tensors []Selected) bool {
	var sliced, whole float64
	for i := 0; i < len(tensors); {
		entry, taken := tensors[i].Entry, int64(0)
		for ; i < len(tensors) && tensors[i].Entry == entry; i++ {
			taken += tensors[i].Bytes
		}
		if size := entry.Size(); taken < size {
			sliced += float64(size)
		} else {
			whole += float64(size)
		}
	}
	return sliced > whole
}

func (p *Plan) addTensor(i int) error {
	t, first := &p.Tensors[i], len(p.reads)
	wanted := tensor.Box{Start: t.Start, Shape: t.Shape}
	for k := range t.Entry.Pieces {
		if err := p.addPiece(i, &t.Entry.Pieces[k], wanted); err != nil {
			return fmt.Errorf("the slice %v: %w", wanted, err)
		}
	}
	if len(p.reads) == first {
		empty := read{tensor: i}
		if first > 0 {
			empty.file = p.reads[first-1].file // which keeps the reads file by file
		}
		p.add(empty)
	}
	return nil
}

func (p *Plan) addPiece(i int, piece *tensor.Piece, wanted tensor.Box) (err error) {
	t, first := &p.Tensors[i], len(p.reads)
	if piece.Strides == nil {
		err = t.Entry.EachCopy(piece, wanted, t.Strides, func(c tensor.Copy) { p.addCopy(i, piece, c) })
	} else if piece.Meets(wanted) {
		err = p.addGather(i, piece, wanted)
	}
	if piece.Storage != nil && p.rules.Verify && len(p.reads) > first {
		p.covers.add(piece, use{i, piece.Common(wanted), first, len(p.reads)})
	}
	return err
}

func (p *Plan) addCopy(i int, piece *tensor.Piece, c tensor.Copy) {
	t, size := &p.Tensors[i], bytesOf(c.From)
	r := read{tensor: i, file: piece.File, rows: c.From, at: c.To.Off}
	if c.To.Count > 1 {
		r.landing = track.Spacing{Size: c.To.Size, Stride: c.To.Stride}
	}
	// Every rank reads the tensors that are not sliced. And direct reads of a small slice would fetch too much of the
	// neighbouring ranks' slices with its ends.
	r.shared = p.oneOfMany && (size < track.WideRowBytes || slices.Equal(t.Shape, t.Entry.Shape))
	if !p.rules.Verify || piece.Sums.Blocks == nil {
		t.Unverified += size
		p.add(r)
		return
	}
	p.addVerified(r, piece)
}

func (p *Plan) add(r read) {
	r.missing = bytesOf(r.rows)
	p.Tensors[r.tensor].missing += r.missing
	p.readBytes += r.missing
	p.reads = append(p.reads, r)
}
