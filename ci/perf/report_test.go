package main

import (
	"encoding/xml"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func measured(who role, median float64) *row {
	r := speed(who, "a <row>")
	if median > 0 {
		r.Samples = []float64{median}
	}
	r.finish(nil)
	return r
}

func TestJudge(t *testing.T) {
	ceilings := []*row{measured(ceiling, 50), measured(ceiling, 20)}
	peers := []*row{measured(peer, 0), measured(peer, 10), measured(peer, 20)}
	for name, tc := range map[string]struct {
		goal
		want verdict
	}{
		"the lower ceiling counts": {goal{row: measured(ours, 16), lowestOf: ceilings}, met},
		"too slow":                 {goal{row: measured(ours, 15.9), lowestOf: ceilings}, missed},
		"the best peer counts":     {goal{row: measured(ours, 15.9), bestOf: peers}, missed},
		"no peer":                  {goal{row: measured(ours, 16), bestOf: peers[:1]}, peerAbsent},
		"a ceiling failed":         {goal{row: measured(ours, 16), lowestOf: []*row{ceilings[0], measured(ceiling, 0)}}, failed},
		"we failed":                {goal{row: measured(ours, 0), bestOf: peers}, failed},
	} {
		tc.holds = atLeast(0.8)
		got := tc.judge()
		err := report{Groups: []*groupResult{{Checks: []check{got}}}}.failure()
		if got.Verdict != tc.want || (err == nil) != (tc.want == met || tc.want == peerAbsent) {
			t.Errorf("%s: %q with the error %v, want %q", name, got.Verdict, err, tc.want)
		}
	}
}

func TestRenderMergesIntoTheMarkedSection(t *testing.T) {
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	one := func(name string, median float64) *groupResult {
		rate := measured(ours, median)
		cpu := rate.beside("CPU", cpuPerGB)
		cpu.Median, cpu.Samples = 0.5, []float64{0.5}
		c := check{Work: "Title, whole", Target: "2x a peer", Measured: "repeated", Ratio: median / 11, Verdict: missed}
		return &groupResult{Name: name, Title: "Title", Charted: true, Rows: []*row{rate, cpu}, Checks: []check{c}}
	}
	for name, groups := range map[string][]*groupResult{"a": {one("cached", 11), one("write", 22)}, "b": {one("cached", 33)}} {
		if err := (report{Groups: groups}).save(at(name)); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.WriteFile(at("page.md"), []byte("head\n"+beginMark+"\nstale\n"+endMark+"\ntail\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	for _, results := range [][]string{{at("a")}, {at("page.json"), at("b")}} {
		if err := render(results, at("page.md")); err != nil {
			t.Fatal(err)
		}
	}
	page, _ := os.ReadFile(at("page.md"))
	for text, want := range map[string]bool{
		"head\n": true, "\ntail\n": true, "22 GB/s": true, "33 GB/s, CPU 0.5 s/GB": true, "11 GB/s": false, "stale": false,
		"| whole: 2x a peer | 3.000x | missed |": true, "repeated": false, "[write](#write)": true,
	} {
		if strings.Contains(string(page), text) != want {
			t.Errorf("%q should be on the page: %t\n%s", text, want, page)
		}
	}
	chart, _ := os.ReadFile(at("page.svg"))
	if err := xml.Unmarshal(chart, &struct{}{}); err != nil || !strings.Contains(string(chart), "33 GB/s") {
		t.Errorf("%v in the chart:\n%s", err, chart)
	}
	if render([]string{at("a")}, at("b")) == nil {
		t.Error("a page without marks was accepted")
	}
}

func TestParseGdsio(t *testing.T) {
	moved, rate, err := parseGdsio("IoType: READ XferType: CPU_CACHED_GPU Threads: 4 DataSetSize: 3072/1024(KiB) IOSize: 64(KiB) Throughput: 10.000000 GiB/sec, Avg_Latency: 1.0 usecs")
	if moved != 3<<20 || math.Abs(rate-10.737) > 0.001 || err != nil {
		t.Errorf("%d bytes at %v GB/s, %v", moved, rate, err)
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for _, args := range [][]string{{"-groups", "cold"}, {"-size", "1000"}, {"-rounds", "0"}, {"stray"}} {
		if _, err := parseOptions(args); err == nil {
			t.Errorf("%q was accepted", args)
		}
	}
}

func TestRanksGetTimeForALargeModel(t *testing.T) {
	if got := patienceFor(16_060_000_000); got != 48*time.Second {
		t.Errorf("16 GB get %v", got)
	}
}
