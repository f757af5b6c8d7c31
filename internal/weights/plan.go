package weights

import (
	"slices"

	"github.com/penstock-go/penstock/aio"
)

const (
	// A job is one request. Its tensors are handed over together, when it ends.
	maxJobBytes  = 256 << 20
	maxJobPieces = 8192
	// A job takes stepBytes from each of a few objects in rotation, so that they are read in parallel.
	stepBytes       = 8 << 20
	parallelObjects = 4
)

// A piece is some rows of a want, which land together at byte at of it.
type piece struct {
	rows aio.Rows
	want int
	at   int64
}

func (p piece) size() int64 { return p.rows.Size * p.rows.Count }

// A cursor walks through the wants of one object.
type cursor struct {
	want, end int
	at        int64
}

// A planner makes jobs as they are asked for.
type planner struct {
	wants    []want
	jobBytes int64
	objects  int // read at once
	// admit is asked before the first piece of each want, and may put it off.
	admit   func(want int) bool
	cursors []cursor
	current int
}

func newPlanner(wants []want, jobBytes int64, objects int, admit func(want int) bool) *planner {
	p := &planner{wants: wants, jobBytes: jobBytes, objects: objects, admit: admit}
	for i := range wants {
		if i == 0 || wants[i].object != wants[i-1].object {
			p.cursors = append(p.cursors, cursor{want: i})
		}
		p.cursors[len(p.cursors)-1].end = i + 1
	}
	return p
}

// next returns no pieces if all are planned, or the next want has been put off.
func (p *planner) next() (job []piece) {
	var jobBytes, stepped int64
	for len(p.cursors) > 0 && jobBytes < p.jobBytes && len(job) < maxJobPieces {
		p.current %= min(len(p.cursors), p.objects)
		c := &p.cursors[p.current]
		if c.at == 0 && !p.admit(c.want) {
			break
		}
		w := &p.wants[c.want]
		if w.size() > 0 {
			next := c.next(w.rows)
			job = append(job, next)
			jobBytes += next.size()
			stepped += next.size()
		}
		if c.at == w.size() {
			c.want, c.at = c.want+1, 0
		}
		switch {
		case c.want == c.end:
			p.cursors = slices.Delete(p.cursors, p.current, p.current+1)
			stepped = 0
		case stepped >= stepBytes:
			p.current++
			stepped = 0
		}
	}
	return job
}

// next returns the next piece of all, which are the rows that the cursor is in, and moves on.
func (c *cursor) next(all aio.Rows) piece {
	row, skip := c.at/all.Size, c.at%all.Size
	p := piece{want: c.want, at: c.at, rows: all}
	p.rows.Off += row*all.Stride + skip
	if all.Count > 1 && all.Size <= stepBytes {
		p.rows.Count = min(all.Count-row, stepBytes/all.Size)
	} else {
		p.rows.Size = min(all.Size-skip, stepBytes-p.rows.Off%stepBytes) // cut where direct I/O is aligned
		p.rows.Count = 1
	}
	c.at += p.size()
	return p
}
