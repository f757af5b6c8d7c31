package tune

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

const (
	finalists = 4
	maxRounds = 7
	// A challenger has to win this many rounds, lose at most one, and be ahead by this factor in the median.
	minWins = 4
	margin  = 1.05
)

// A Score is one trial of one candidate. A direction that was not measured is 0.
type Score struct {
	InForce     aio.Config
	Read, Write measure.Rate
}

// Overall is the speed of writing some bytes and reading them back.
func (s Score) Overall() measure.Rate {
	if s.Read == 0 || s.Write == 0 {
		return s.Read + s.Write
	}
	return 2 / (1/s.Read + 1/s.Write)
}

// A Finalist is a candidate with its scores, one for each round of the final.
type Finalist struct {
	asked                aio.Config
	InForce              aio.Config
	Read, Write, Overall measure.Samples
}

func (f *Finalist) add(s Score) {
	f.InForce = s.InForce
	f.Read, f.Write, f.Overall = append(f.Read, s.Read), append(f.Write, s.Write), append(f.Overall, s.Overall())
}

func (f *Finalist) beats(other *Finalist) bool {
	wins := 0
	for round, rate := range f.Overall {
		if rate > other.Overall[round] {
			wins++
		}
	}
	return wins >= max(minWins, len(f.Overall)-1) && f.Overall.Median() > margin*other.Overall.Median()
}

// A Step is one finished trial. Round is 0 while screening.
type Step struct {
	Round, Index, Of int
	Score
}

// A Result is the outcome of a search.
type Result struct {
	Bytes             int64 // for each target and trial
	Tried, Candidates int
	Rounds            int // of the final. With none, the scores are those of the screening
	// Finalists starts with the incumbent, which wins unless it is clearly beaten: the defaults or,
	// in a given sweep, the leader of the screening.
	Finalists []*Finalist
	Winner    *Finalist
}

// Conclusive is false if the time ran out before a challenger could have won.
func (r Result) Conclusive() bool { return r.Rounds >= minWins || r.Candidates == 1 }

// A search tries every candidate once, and then the best few in turns. The final ignores the screening's
// scores, because the best of many noisy scores is mostly luck.
type search struct {
	space     []aio.Config
	keepFirst bool // space[0] is the incumbent
	try       func(context.Context, aio.Config) (Score, error)
	left      func() time.Duration
	progress  func(Step)
}

func (s search) run(ctx context.Context) (Result, error) {
	result := Result{Candidates: len(s.space)}
	before := s.left()
	field, err := s.screen(ctx)
	if err != nil {
		return result, err
	}
	result.Tried = len(field)
	perTrial := (before - s.left()) / time.Duration(len(field))
	challengers := field
	if s.keepFirst {
		challengers = field[1:]
	}
	slices.SortStableFunc(challengers, func(a, b *Finalist) int { return cmp.Compare(b.Overall[0], a.Overall[0]) })
	field = field[:min(finalists, len(field))]

	for roundTime := perTrial * time.Duration(len(field)); result.Rounds < maxRounds && s.left() > roundTime; {
		before = s.left()
		result.Rounds++
		if err := s.round(ctx, field, result.Rounds); err != nil {
			return result, err
		}
		roundTime = before - s.left()
	}
	result.Finalists, result.Winner = field, field[0]
	for _, f := range field[1:] {
		if f.beats(field[0]) && f.Overall.Median() > result.Winner.Overall.Median() {
			result.Winner = f
		}
	}
	return result, nil
}

// screen goes in a random order, so that neither drift nor running out of time favours one corner of the space.
func (s search) screen(ctx context.Context) (field []*Finalist, err error) {
	order := slices.Clone(s.space)
	rest := order
	if s.keepFirst {
		rest = order[1:]
	}
	rand.Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
	budget := s.left()
	for i, cfg := range order {
		// Stop when what is left is just enough for the final, but not before half the time is spent.
		if left := s.left(); i > 0 && left < min(budget/2, (budget-left)/time.Duration(i)*finalists*(minWins+1)) {
			break
		}
		score, err := s.try(ctx, cfg)
		if err != nil {
			return nil, err
		}
		f := &Finalist{asked: cfg}
		f.add(score)
		field = append(field, f)
		s.progress(Step{Index: i + 1, Of: len(order), Score: score})
	}
	return field, nil
}

func (s search) round(ctx context.Context, field []*Finalist, round int) error {
	for turn := range field {
		f := field[(round+turn)%len(field)]
		score, err := s.try(ctx, f.asked)
		if err != nil {
			return err
		}
		if round == 1 {
			*f = Finalist{asked: f.asked}
		}
		f.add(score)
		s.progress(Step{Round: round, Index: turn + 1, Of: len(field), Score: score})
	}
	return nil
}
