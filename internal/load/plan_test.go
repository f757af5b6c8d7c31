package load

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/tensor"
	"github.com/penstock-go/penstock/internal/testkit"
)

const blockBytes = 64 << 10

// stored is a matrix of bytes at offset 4096 of file 0.
func stored(rows, columns int64, summed bool) *tensor.Entry {
	shape := []int64{rows, columns}
	p := tensor.Piece{Box: tensor.Whole(shape), Off: 4096, Size: rows * columns}
	if summed {
		p.Sums = tensor.Sums{BlockBytes: blockBytes, Blocks: []uint32{}}
	}
	return &tensor.Entry{Info: tensor.Info{Name: "w", DType: tensor.U8, Shape: shape}, Pieces: []tensor.Piece{p}}
}

func box(e *tensor.Entry, row, column, rows, columns int64) Selected {
	s := Selected{Entry: e, Start: []int64{row, column}}
	s.Info = tensor.Info{Name: e.Name, DType: e.DType, Shape: []int64{rows, columns}}
	return s
}

// describe writes each read as offset+size, with "x count/stride" for rows.
func describe(p *Plan) string {
	rowsOf := func(r aio.Rows) string {
		if r.Count > 1 {
			return fmt.Sprintf("%d+%dx%d/%d", r.Off-4096, r.Size, r.Count, r.Stride)
		}
		return fmt.Sprintf("%d+%d", r.Off-4096, r.Size)
	}
	var all []string
	for _, r := range p.reads {
		text := rowsOf(r.rows)
		if r.keep == dropAll {
			text = "sum " + text
		} else if r.keep != nil {
			text += " keep " + rowsOf(aio.Rows(*r.keep))
		}
		if r.landing.Strided() {
			text += fmt.Sprintf(" to %d+%d/%d", r.at, r.landing.Size, r.landing.Stride)
		}
		if r.shared {
			text += " shared"
		}
		all = append(all, text)
	}
	return strings.Join(all, ", ")
}

func TestPlans(t *testing.T) {
	plain, summed, wide := stored(1000, 1000, false), stored(1000, 1000, true), stored(2, 1<<20, true)
	padded := box(plain, 0, 0, 1000, 1000)
	padded.Strides = []int64{1024, 1}
	halves := stored(1000, 1000, false)
	halves.Pieces = []tensor.Piece{
		{Box: tensor.Box{Start: []int64{0, 0}, Shape: []int64{1000, 400}}, Off: 4096, Size: 400_000},
		{Box: tensor.Box{Start: []int64{0, 400}, Shape: []int64{1000, 600}}, File: 1, Off: 4096, Size: 600_000},
	}
	verify := Rules{Verify: true}
	for name, c := range map[string]struct {
		tensors []Selected
		rules   Rules
		want    string
	}{
		"whole":            {[]Selected{box(summed, 0, 0, 1000, 1000)}, verify, "0+1000000"},
		"rows":             {[]Selected{box(plain, 500, 0, 500, 1000)}, verify, "500000+500000"},
		"columns":          {[]Selected{box(plain, 0, 250, 1000, 250)}, verify, "250+250x1000/1000 shared"},
		"into gaps":        {[]Selected{padded}, verify, "0+1000000 to 0+1000/1024"},
		"across pieces":    {[]Selected{box(halves, 0, 0, 1000, 1000)}, verify, "0+400000 to 0+400/1000, 0+600000 to 400+600/1000"},
		"verified rows":    {[]Selected{box(summed, 100, 0, 400, 1000)}, verify, "sum 65536+34464 shared, 100000+400000, sum 500000+24288 shared"},
		"verified, small":  {[]Selected{box(summed, 100, 0, 1, 1000)}, verify, "65536+65536 keep 100000+1000 shared"},
		"verified columns": {[]Selected{box(summed, 0, 250, 1000, 250)}, verify, "0+1000000 keep 250+250x1000/1000 shared"},
		"not verified":     {[]Selected{box(summed, 100, 0, 400, 1000)}, Rules{}, "100000+400000"},
		"wide gaps": {
			[]Selected{box(wide, 0, 0, 2, 300_000)}, verify,
			"0+300000x2/1048576, sum 300000+27680 shared, sum 1348576+27680 shared",
		},
		"cuFile": {
			[]Selected{box(summed, 0, 0, 1000, 250)}, Rules{Verify: true, ExactReads: true},
			"0+250x1000/1000 shared, sum 250+750x999/1000 shared, sum 999250+750 shared",
		},
		"one rank of many": {
			[]Selected{box(plain, 0, 0, 500, 1000), box(stored(1, 300_000, false), 0, 0, 1, 300_000)}, verify, "0+500000, 0+300000 shared",
		},
		"one tensor split": {
			[]Selected{box(plain, 0, 0, 10, 1000), box(plain, 10, 0, 990, 1000), box(wide, 0, 0, 2, 1<<20)}, verify, "0+10000, 10000+990000, 0+2097152",
		},
		"one tensor trimmed": {[]Selected{box(plain, 0, 0, 999, 1000), box(wide, 0, 0, 2, 1<<20)}, verify, "0+999000, 0+2097152"},
	} {
		p, err := NewPlan(c.tensors, c.rules)
		testkit.Check(t, err)
		if got := describe(p); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestSizesWhoseSumOverflowsAreRefused(t *testing.T) {
	var all []Selected
	for i := range 16 { // whose sum wraps to 0
		e := stored(1<<30, 1<<30, false)
		e.Name = fmt.Sprint("t", i)
		all = append(all, box(e, 0, 0, 1<<30, 1<<30))
	}
	_, err := NewPlan(all, Rules{})
	testkit.Fails(t, err, syscall.ENOMEM, `"t1"`)
}

func TestBlocksThatWereNotSummedAreNoticed(t *testing.T) {
	p, err := NewPlan([]Selected{box(stored(10, 10, true), 0, 0, 10, 10)}, Rules{Verify: true})
	testkit.Check(t, err)
	if err := p.Tensors[0].checks[0].compare("w", "file"); !strings.Contains(fmt.Sprint(err), "100 bytes of file were read without being summed") {
		t.Error(err)
	}
}
