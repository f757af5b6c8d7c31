package main

import (
	"cmp"
	"fmt"
	"slices"
)

type verdict string

const (
	met        verdict = "met"
	missed     verdict = "missed"
	stated     verdict = "stated"
	peerAbsent verdict = "peer absent"
	failed     verdict = "failed"
)

// A goal is a target: it bounds a row's median, or its ratio to the median of another row.
// With no bound, the figure only has to be measured.
type goal struct {
	work, text string
	row        *row
	lowestOf   []*row // all must have been measured
	bestOf     []*row // one is enough
	holds      func(figure float64) bool
}

func atLeast(bound float64) func(float64) bool { return func(x float64) bool { return x >= bound } }
func above(bound float64) func(float64) bool   { return func(x float64) bool { return x > bound } }
func atMost(bound float64) func(float64) bool  { return func(x float64) bool { return x <= bound } }

// ratioAtLeast wants r to be so many times the best of bases.
func ratioAtLeast(work string, r *row, bound float64, of string, bases ...*row) goal {
	return goal{work: work, text: fmt.Sprintf("%gx %s", bound, of), row: r, bestOf: bases, holds: atLeast(bound)}
}

// A check is a target and what became of it.
type check struct {
	Work     string  `json:"work"`
	Target   string  `json:"target"`
	Measured string  `json:"measured"`
	Ratio    float64 `json:"ratio,omitzero"`
	Verdict  verdict `json:"verdict"`
}

func (t goal) judge() check {
	c := check{Work: t.work, Target: t.text, Measured: t.row.Unit.format(t.row.Median)}
	if len(t.row.Samples) == 0 {
		c.Measured, c.Verdict = t.row.Error, failed
		if t.row.Role == peer {
			c.Verdict = peerAbsent
		}
		return c
	}
	figure := t.row.Median
	if base := t.base(); base != nil {
		if base.Median <= 0 {
			c.Verdict = failed
			if base.Role == peer {
				c.Verdict = peerAbsent
			}
			return c
		}
		figure /= base.Median
		c.Ratio = figure
		c.Measured = fmt.Sprintf("%.3fx: %s against %s", figure, c.Measured, base.Unit.format(base.Median))
	}
	switch {
	case t.holds == nil:
		c.Verdict = stated
	case t.holds(figure):
		c.Verdict = met
	default:
		c.Verdict = missed
	}
	return c
}

// base relies on a row that was not measured having a median of zero.
func (t goal) base() *row {
	byMedian := func(a, b *row) int { return cmp.Compare(a.Median, b.Median) }
	switch {
	case len(t.lowestOf) > 0:
		return slices.MinFunc(t.lowestOf, byMedian)
	case len(t.bestOf) > 0:
		return slices.MaxFunc(t.bestOf, byMedian)
	}
	return nil
}
