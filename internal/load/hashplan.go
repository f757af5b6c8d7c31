package load

import (
	"cmp"
	"slices"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/digest"
)

// A FileHash is the hash that a server states for a whole file. The zero FileHash is none.
type FileHash struct {
	digest.Digest
	Size        int64
	HeaderBytes int64 // before the first tensor
	TensorBytes int64 // of the model's tensors in the file
}

const (
	// A file is hashed if the load leaves out no more than padding, or one part in skippedOneIn. That is fetched for the hash.
	maxPaddingBytes, skippedOneIn = 16 << 20, 16
	// maxAssemblyBytes bounds the memory for putting bytes back in the order of their file.
	maxAssemblyBytes = 1 << 30
)

// An extent is the bytes of a file from start up to end.
type extent struct{ start, end int64 }

// A hashOrder says how a load's reads of one file yield its bytes from first to last, as a hash needs them.
type hashOrder struct {
	gaps []extent // that no tensor gets, in order
	// assemblies has the reads that do not simply continue the file, by their index in the plan.
	assemblies map[int]*assembly
	bytes      int64 // that the reads deliver
}

// An assembly is a stretch of a file whose reads are interleaved, overlap or come out of order, as the parts of a fused
// tensor may. Their bytes are copied to one buffer, and hashed when all are there.
type assembly struct {
	extent
	missing int64 // bytes that have not been copied
	buffer  []byte
	copied  []copiedRows
}

// delivered returns the rows that a read gives to its tensor.
func (r *read) delivered() aio.Rows {
	if r.keep != nil {
		return aio.Rows(*r.keep)
	}
	return r.rows
}

func hasGaps(rows aio.Rows) bool { return rows.Count > 1 && rows.Stride != rows.Size }

// orderHashes returns an order for each file that has a stated hash and is read whole.
func (p *Plan) orderHashes() map[int]*hashOrder {
	if p.rules.Hashes == nil {
		return nil
	}
	byFile := map[int][]int{}
	for i := range p.reads {
		if r := &p.reads[i]; bytesOf(r.delivered()) > 0 && p.rules.Hashes[r.file].Stated() {
			byFile[r.file] = append(byFile[r.file], i)
		}
	}
	orders := map[int]*hashOrder{}
	for file, reads := range byFile {
		if order := p.orderHash(p.rules.Hashes[file], reads); order != nil {
			orders[file] = order
		}
	}
	return orders
}

func (p *Plan) orderHash(file FileHash, reads []int) *hashOrder {
	order, all := &hashOrder{assemblies: map[int]*assembly{}}, make([]aio.Rows, len(reads))
	for i, read := range reads {
		all[i] = p.reads[read].delivered()
		order.bytes += bytesOf(all[i])
	}
	var ok bool
	if order.gaps, ok = gapsBetween(all, file.Size); !ok {
		return nil
	}
	covered := file.Size
	for _, gap := range order.gaps {
		covered -= gap.end - gap.start
	}
	if skipped := file.Size - file.HeaderBytes - covered; skipped > file.Size/skippedOneIn && (covered < file.TensorBytes || skipped > maxPaddingBytes) {
		return nil
	}
	// The reads are cut into runs wherever all before the cut end before any after it begins.
	lowest := make([]int64, len(all)+1)
	lowest[len(all)] = file.Size
	for i := len(all) - 1; i >= 0; i-- {
		lowest[i] = min(lowest[i+1], all[i].Off)
	}
	for first, i, end, bytes := 0, 0, int64(0), int64(0); i < len(all); i++ {
		if end, bytes = max(end, endOf(all[i])), bytes+bytesOf(all[i]); end > lowest[i+1] {
			continue
		}
		if i > first {
			if end-lowest[first] > maxAssemblyBytes {
				return nil
			}
			a := &assembly{extent: extent{lowest[first], end}, missing: bytes}
			for _, read := range reads[first : i+1] {
				order.assemblies[read] = a
			}
		}
		first, bytes = i+1, 0
	}
	return order
}

// gapsBetween returns what rows leave out of a file. It fails for a slice of columns that its neighbours do not complete.
func gapsBetween(all []aio.Rows, size int64) (gaps []extent, ok bool) {
	var covered []extent
	var columns []aio.Rows
	for _, rows := range all {
		if hasGaps(rows) {
			columns = append(columns, rows)
		} else {
			covered = append(covered, extent{rows.Off, endOf(rows)})
		}
	}
	slices.SortFunc(columns, func(a, b aio.Rows) int { return cmp.Compare(a.Off, b.Off) })
	for len(columns) > 0 {
		joined := columns[0]
		for columns = columns[1:]; len(columns) > 0; columns = columns[1:] {
			next := columns[0]
			if next.Off > joined.Off+joined.Size || next.Off+next.Size > joined.Off+joined.Stride || next.Stride != joined.Stride || next.Count != joined.Count {
				break
			}
			joined.Size = max(joined.Size, next.Off+next.Size-joined.Off)
		}
		if hasGaps(joined) {
			return nil, false
		}
		covered = append(covered, extent{joined.Off, endOf(joined)})
	}
	slices.SortFunc(covered, func(a, b extent) int { return cmp.Compare(a.start, b.start) })
	var at int64
	for _, e := range append(covered, extent{size, size}) {
		if e.start > at {
			gaps = append(gaps, extent{at, e.start})
		}
		at = max(at, e.end)
	}
	return gaps, true
}
