package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/penstock-go/penstock/internal/tool/measure"
)

type verdict string

const (
	met    verdict = "met"
	missed verdict = "missed"
	stated verdict = "stated"
	failed verdict = "failed"
)

type report struct {
	GPU     string   `json:"gpu"`
	Peer    string   `json:"peer"`
	Rounds  int      `json:"rounds"`
	Results []result `json:"results"`
}

type result struct {
	Group   string  `json:"group"`
	Method  string  `json:"method"`
	Rows    []row   `json:"rows"`
	Target  string  `json:"target"`
	Ratio   float64 `json:"ratio,omitzero"` // of the first row to the second
	Verdict verdict `json:"verdict"`
	Error   string  `json:"error,omitempty"`
}

type row struct {
	Name    string          `json:"name"`
	Unit    string          `json:"unit"`
	Median  float64         `json:"median"`
	Samples measure.Samples `json:"samples"`
}

func newRow(name, unit string, samples measure.Samples) row {
	return row{name, unit, float64(samples.Median()), samples}
}

func (res *result) judge(holds func(ratio float64) bool) {
	if res.Rows[0].Median <= 0 || res.Rows[1].Median <= 0 {
		res.Verdict = failed
		return
	}
	res.Ratio, res.Verdict = res.Rows[0].Median/res.Rows[1].Median, missed
	if holds(res.Ratio) {
		res.Verdict = met
	}
}

func (res *result) print(out io.Writer, took time.Duration) {
	fmt.Fprintf(out, "%s: %s", res.Group, res.Verdict)
	if res.Ratio > 0 {
		fmt.Fprintf(out, ", %.3fx", res.Ratio)
	}
	fmt.Fprintf(out, " (target: %s; ran for %.0f s)\n ", res.Target, took.Seconds())
	for _, r := range res.Rows {
		fmt.Fprintf(out, " %s %.2f %s (spread %.0f%%);", r.Name, r.Median, r.Unit, 100*r.Samples.Spread())
	}
	fmt.Fprintf(out, "\n  %s\n", res.Method)
	if res.Error != "" {
		fmt.Fprintf(out, "  error: %s\n", res.Error)
	}
}

func (rep report) save(path string) error {
	if path == "" {
		return nil
	}
	text, err := json.MarshalIndent(rep, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

func (rep report) failure() (err error) {
	for _, res := range rep.Results {
		if res.Verdict == missed || res.Verdict == failed {
			err = errors.Join(err, fmt.Errorf("%s: %s", res.Group, res.Verdict))
		}
	}
	return err
}
