package load

import (
	"cmp"
	"slices"

	"github.com/penstock-go/penstock/aio"
)

const (
	// A job is one request. Its tensors are handed over together, when it ends.
	maxJobBytes = 256 << 20
	maxJobSteps = 8192
	// A job takes stepBytes from each of a few files in rotation, so that they are read in parallel.
	stepBytes     = 8 << 20
	parallelFiles = 4
)

// A step is some rows of a read, whose packed bytes start at pos of the read's.
type step struct {
	rows aio.Rows
	read int
	pos  int64
}

// A cursor walks through the reads up to end.
type cursor struct {
	read, end int
	at        int64
}

// A scheduler makes jobs as they are asked for.
type scheduler struct {
	reads    []read
	jobBytes int64
	// admit is asked before the first step of each read, and may put it off.
	admit   func(*read) bool
	cursors []cursor
	current int
}

// newScheduler keeps the reads' order, or else reads a few files at once. Each one's reads must then be together.
func newScheduler(reads []read, jobBytes int64, inOrder bool, admit func(*read) bool) *scheduler {
	s := &scheduler{reads: reads, jobBytes: jobBytes, admit: admit}
	for i := range reads {
		if i == 0 || !inOrder && reads[i].file != reads[i-1].file {
			s.cursors = append(s.cursors, cursor{read: i})
		}
		s.cursors[len(s.cursors)-1].end = i + 1
	}
	return s
}

// next returns no steps if all are scheduled, or the next read has been put off.
func (s *scheduler) next() (job []step) {
	var jobBytes, stepped int64
	for len(s.cursors) > 0 && jobBytes < s.jobBytes && len(job) < maxJobSteps {
		s.current %= min(len(s.cursors), parallelFiles)
		c := &s.cursors[s.current]
		r := &s.reads[c.read]
		if c.at == 0 && !s.admit(r) {
			break
		}
		if bytesOf(r.rows) > 0 {
			next := c.next(r.rows)
			job = append(job, next)
			jobBytes += bytesOf(next.rows)
			stepped += bytesOf(next.rows)
		}
		if c.at == bytesOf(r.rows) {
			c.read, c.at = c.read+1, 0
		}
		switch {
		case c.read == c.end:
			s.cursors = slices.Delete(s.cursors, s.current, s.current+1)
			stepped = 0
		case stepped >= stepBytes:
			s.current++
			stepped = 0
		}
	}
	return job
}

// next returns the next step of all, which are the rows that the cursor is in, and moves on.
func (c *cursor) next(all aio.Rows) step {
	row, skip := c.at/all.Size, c.at%all.Size
	s := step{read: c.read, pos: c.at, rows: all}
	s.rows.Off += row*all.Stride + skip
	if all.Count > 1 && all.Size <= stepBytes {
		s.rows.Count = min(all.Count-row, stepBytes/all.Size)
	} else {
		s.rows.Size = min(all.Size-skip, stepBytes-s.rows.Off%stepBytes) // cut where direct I/O is aligned
		s.rows.Count = 1
	}
	c.at += bytesOf(s.rows)
	return s
}

// sortByFile puts reads in the order of their bytes, unless they are file by file already. With millions of pieces, a
// counting sort is much faster than one by comparison.
func sortByFile(reads []read, files int) []read {
	if isByFile(reads) {
		return reads
	}
	next := make([]int, files+1)
	for i := range reads {
		next[reads[i].file+1]++
	}
	for file := range files {
		next[file+1] += next[file]
	}
	sorted := make([]read, len(reads))
	for _, r := range reads {
		sorted[next[r.file]] = r
		next[r.file]++
	}
	var start int
	for _, end := range next[:files] {
		slices.SortFunc(sorted[start:end], func(a, b read) int { return cmp.Compare(a.rows.Off, b.rows.Off) })
		start = end
	}
	return sorted
}

func isByFile(reads []read) bool {
	for i := 1; i < len(reads); i++ {
		if reads[i].file < reads[i-1].file {
			return false
		}
	}
	return true
}
