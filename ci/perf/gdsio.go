package main

import (
	"context"
	"fmt"
	"regexp"
	"strconv"

	"github.com/penstock-go/penstock/ci/internal/program"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

var (
	gdsioProgram = program.Program{Name: "gdsio", Variable: "PENSTOCK_GDSIO"}
	gdsioShapes  = []measure.Shape{{Threads: 16, BlockBytes: 2 << 20}, {Threads: 8, BlockBytes: 2 << 20}, {Threads: 32, BlockBytes: 2 << 20}}
	gdsioSummary = regexp.MustCompile(`IoType: READ .*DataSetSize: (\d+)/\d+\(KiB\).*Throughput: ([\d.]+) GiB/sec`)
	gdsioVersion = regexp.MustCompile(`gdsio version :(\S+)`)
)

// gdsioPageCache is the one transfer type that reads the page cache. Those that use cuFile read the disk.
const gdsioPageCache = "4"

func (p *plan) addGdsio(file *measure.File) *row {
	var best measure.Shape
	r := &row{Name: "gdsio, best thread count", Role: peer, Unit: gbps, slow: true}
	return p.add(r, func(ctx context.Context) (_ float64, err error) {
		run := func(shape measure.Shape) (float64, error) { return p.runGdsio(ctx, file, shape) }
		if best.Threads > 0 {
			return run(best)
		}
		p.noteGdsioVersion(ctx)
		if best, err = fastest(gdsioShapes, run); err == nil {
			r.Note = fmt.Sprintf("-x %s, %s", gdsioPageCache, best)
		}
		return 0, err
	})
}

// noteGdsioVersion reads the usage text, whatever status comes with it.
func (p *plan) noteGdsioVersion(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, program.Timeout)
	defer cancel()
	if cmd, err := gdsioProgram.Command(ctx, "-h"); err == nil {
		usage, _ := cmd.Output()
		if match := gdsioVersion.FindSubmatch(usage); match != nil {
			p.noteVersion("gdsio", string(match[1]))
		}
	}
}

// runGdsio has gdsio repeat the file for a time, so that starting its threads does not count against it.
// Its clock is coarse: a run of one second may end before one pass has.
func (p *plan) runGdsio(ctx context.Context, file *measure.File, shape measure.Shape) (rate float64, err error) {
	for _, seconds := range []string{"1", "2"} {
		out, err := gdsioProgram.Output(ctx, "-f", file.Name(), "-d", strconv.Itoa(p.device), "-I", "0", "-x", gdsioPageCache,
			"-w", strconv.Itoa(shape.Threads), "-s", fmt.Sprintf("%dM", file.Size>>20),
			"-i", fmt.Sprintf("%dK", min(shape.BlockBytes, file.Size/int64(shape.Threads))>>10), "-T", seconds)
		if err != nil {
			return 0, err
		}
		var moved int64
		if moved, rate, err = parseGdsio(out); err != nil || moved >= file.Size {
			return rate, err
		}
	}
	return rate, nil
}

func parseGdsio(out string) (moved int64, rate float64, err error) {
	if match := gdsioSummary.FindStringSubmatch(out); match != nil {
		kib, _ := strconv.ParseInt(match[1], 10, 64)
		if gib, _ := strconv.ParseFloat(match[2], 64); gib > 0 {
			return kib << 10, gib * (1 << 30) / 1e9, nil
		}
	}
	return 0, 0, fmt.Errorf("gdsio reported no throughput: %s", program.Ending(out))
}
