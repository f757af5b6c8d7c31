package main

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/penstock-go/penstock/internal/core/dsconfig"
	"github.com/penstock-go/penstock/internal/tool/bench"
	"github.com/penstock-go/penstock/internal/tool/measure"
	"github.com/penstock-go/penstock/internal/tool/tune"
)

// A tuneReport is what tune prints. Its JSON fields are a promise to scripts.
type tuneReport struct {
	AIO dsconfig.Block `json:"aio"`
	*tuneDetails
}

type tuneDetails struct {
	Schema     int            `json:"schema"`
	Bytes      int64          `json:"bytes"`
	Candidates int            `json:"candidates"`
	Tried      int            `json:"tried"`
	Rounds     int            `json:"rounds"`
	Conclusive bool           `json:"conclusive"`
	Finalists  []tuneFinalist `json:"finalists"`
}

type tuneFinalist struct {
	AIO    dsconfig.Block `json:"aio"`
	Chosen bool           `json:"chosen"`
	GBps   measure.Rate   `json:"gbps"`
	Read   measure.Rate   `json:"read_gbps,omitempty"`
	Write  measure.Rate   `json:"write_gbps,omitempty"`
	Spread float64        `json:"spread"`
}

func newTuneDetails(r tune.Result, setup bench.Setup) *tuneDetails {
	details := &tuneDetails{Schema: 1, Bytes: r.Bytes, Candidates: r.Candidates, Tried: r.Tried, Rounds: r.Rounds, Conclusive: r.Conclusive()}
	for _, f := range r.Finalists {
		details.Finalists = append(details.Finalists, tuneFinalist{
			blockFor(f.InForce, setup), f == r.Winner, f.Overall.Median(), f.Read.Median(), f.Write.Median(), f.Overall.Spread(),
		})
	}
	return details
}

func describeScore(s tune.Score) (text string) {
	if s.Read != 0 {
		text += fmt.Sprintf("read %s  ", s.Read)
	}
	if s.Write != 0 {
		text += fmt.Sprintf("write %s  ", s.Write)
	}
	return text + flagsFor(s.InForce)
}

func describeStep(s tune.Step) string {
	stage := "trial"
	if s.Round > 0 {
		stage = fmt.Sprintf("round %d,", s.Round)
	}
	return fmt.Sprintf("%-15s %s", fmt.Sprintf("%s %d/%d", stage, s.Index, s.Of), describeScore(s.Score))
}

func describeOutcome(r tune.Result, fromDefaults bool) string {
	var b strings.Builder
	fmt.Fprintf(&b, "\nMedians of %s of %s:\n", english.Plural(max(r.Rounds, 1), "trial", ""), formatBytes(r.Bytes))
	for _, f := range r.Finalists {
		mark := " "
		if f == r.Winner {
			mark = "*"
		}
		medians := tune.Score{InForce: f.InForce, Read: f.Read.Median(), Write: f.Write.Median()}
		fmt.Fprintf(&b, "%s spread %3.0f%%  %s\n", mark, 100*f.Overall.Spread(), describeScore(medians))
	}
	if r.Tried < r.Candidates {
		fmt.Fprintf(&b, "There was time for %d of the %d candidates. Raise --time to try them all.\n", r.Tried, r.Candidates)
	}
	incumbent := "the leader of the first trials"
	if fromDefaults {
		incumbent = "the defaults"
	}
	switch first := r.Finalists[0]; {
	case !r.Conclusive():
		fmt.Fprintf(&b, "There was no time to tell a gain from noise, so the choice is %s. Raise --time, or lower --size.\n", incumbent)
	case r.Winner != first:
		fmt.Fprintf(&b, "The choice was %.0f%% faster than %s.\n", 100*float64(r.Winner.Overall.Median()/first.Overall.Median()-1), incumbent)
	case r.Candidates > 1:
		fmt.Fprintf(&b, "Nothing was clearly faster than %s.\n", incumbent)
	}
	return b.String()
}
