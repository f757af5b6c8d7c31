package weights

import (
	"slices"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/crc"
	"github.com/penstock-go/penstock/internal/core/track"
)

const (
	// A job is one request. Its tensors are handed over together, when it ends.
	maxJobBytes = 256 << 20
	maxJobSteps = 8192
	// A job takes stepBytes from each of a few objects in rotation, so that they are read in parallel.
	stepBytes       = 8 << 20
	parallelObjects = 4
)

// A span is rows of one object, and their place in a want. Every want has at least one, which may be empty.
type span struct {
	want, object int
	rows         aio.Rows
	at           int64         // in the want
	landing      track.Spacing // if it has gaps there
	missing      int64         // bytes that have not arrived

	piece *Piece      // nil for an entry that has none
	sums  *crc.Blocks // while it is being read, if it is to be verified
}

func (s *span) size() int64 { return s.rows.Size * s.rows.Count }

// end returns the offset in the object after its last byte.
func (s *span) end() int64 { return s.rows.Off + (s.rows.Count-1)*s.rows.Stride + s.rows.Size }

// A step is some rows of a span, whose packed bytes start at pos of the span's.
type step struct {
	rows aio.Rows
	span int
	pos  int64
}

func (s step) size() int64 { return s.rows.Size * s.rows.Count }

// A cursor walks through the spans up to end.
type cursor struct {
	span, end int
	at        int64
}

// A planner makes jobs as they are asked for.
type planner struct {
	spans    []span
	jobBytes int64
	// admit is asked before the first step of each span, and may put it off.
	admit   func(*span) bool
	cursors []cursor
	current int
}

// newPlanner keeps the spans' order, or else reads a few objects at once. Each one's spans must then be together.
func newPlanner(spans []span, jobBytes int64, inOrder bool, admit func(*span) bool) *planner {
	p := &planner{spans: spans, jobBytes: jobBytes, admit: admit}
	for i := range spans {
		if i == 0 || !inOrder && spans[i].object != spans[i-1].object {
			p.cursors = append(p.cursors, cursor{span: i})
		}
		p.cursors[len(p.cursors)-1].end = i + 1
	}
	return p
}

// next returns no steps if all are planned, or the next span has been put off.
func (p *planner) next() (job []step) {
	var jobBytes, stepped int64
	for len(p.cursors) > 0 && jobBytes < p.jobBytes && len(job) < maxJobSteps {
		p.current %= min(len(p.cursors), parallelObjects)
		c := &p.cursors[p.current]
		s := &p.spans[c.span]
		if c.at == 0 && !p.admit(s) {
			break
		}
		if s.size() > 0 {
			next := c.next(s.rows)
			job = append(job, next)
			jobBytes += next.size()
			stepped += next.size()
		}
		if c.at == s.size() {
			c.span, c.at = c.span+1, 0
		}
		switch {
		case c.span == c.end:
			p.cursors = slices.Delete(p.cursors, p.current, p.current+1)
			stepped = 0
		case stepped >= stepBytes:
			p.current++
			stepped = 0
		}
	}
	return job
}

// next returns the next step of all, which are the rows that the cursor is in, and moves on.
func (c *cursor) next(all aio.Rows) step {
	row, skip := c.at/all.Size, c.at%all.Size
	s := step{span: c.span, pos: c.at, rows: all}
	s.rows.Off += row*all.Stride + skip
	if all.Count > 1 && all.Size <= stepBytes {
		s.rows.Count = min(all.Count-row, stepBytes/all.Size)
	} else {
		s.rows.Size = min(all.Size-skip, stepBytes-s.rows.Off%stepBytes) // cut where direct I/O is aligned
		s.rows.Count = 1
	}
	c.at += s.size()
	return s
}
