package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/penstock-go/penstock/ci/internal/program"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

//go:embed trials.py
var trialsScript string

// A pythonTrial names a function of trials.py, and its argument. The answer has a figure for each row, and a note.
type pythonTrial struct {
	Name string `json:"name"`
	Way  string `json:"way"`
}

type pythonAnswer struct {
	Figures []float64 `json:"figures"`
	Note    string    `json:"note"`
	Error   string    `json:"error"`
}

// pythonRows adds rows that trials.py measures and verifies.
type pythonRows struct {
	*plan
	session *program.Session
}

// startTrials gives the script a folder of its own, and the folder of a model, which may be "".
func (p *plan) startTrials(ctx context.Context, device, modelDir string) (pythonRows, error) {
	dir, err := os.MkdirTemp(p.dir, "penstock-python-")
	if err != nil {
		return pythonRows{}, err
	}
	p.cleanup.add(func() error { return os.RemoveAll(dir) })
	session, err := program.Python.Start(ctx, "-c", trialsScript, device, dir, modelDir, fmt.Sprint(p.diskSize))
	if err != nil {
		return pythonRows{}, err
	}
	p.noteVersion("PyTorch", session.Version)
	p.cleanup.add(func() error { session.Stop(); return nil })
	return pythonRows{p, session}, nil
}

func (p *plan) cudaDevice() string { return fmt.Sprint("cuda:", p.device) }

// trial returns the first of the rows.
func (p pythonRows) trial(name, way string, rows ...*row) *row {
	p.addMany(func(context.Context) ([]float64, error) {
		answer, err := program.Ask[pythonAnswer](p.session, pythonTrial{name, way}, 5*time.Minute)
		if rows[0].Note = answer.Note; err == nil && answer.Error != "" {
			err = errors.New(answer.Error)
		}
		return answer.Figures, err
	}, rows...)
	return rows[0]
}

func duration(who role, name string, u unit) *row { return &row{Name: name, Role: who, Unit: u} }

func planSmallFile(ctx context.Context, p *plan) error {
	py, err := p.startTrials(ctx, p.cudaDevice(), "")
	if err != nil {
		return err
	}
	p.title = "A cached file of 1 MB, from Python"
	for _, call := range []string{"load_file", "get_tensor"} {
		mine, stock := duration(ours, "Penstock, "+call, milliseconds), duration(peer, "safetensors, "+call, milliseconds)
		later := mine.beside("later than safetensors", milliseconds)
		py.trial("small", call, mine, stock, later)
		p.want(goal{work: p.title + ", " + call, text: "within 2 ms of safetensors", row: later, holds: atMost(2)})
	}
	return nil
}

func planPyTorchFile(ctx context.Context, p *plan) error {
	_, m, err := p.withModel(ctx, "short")
	if err != nil {
		return err
	}
	py, err := p.startTrials(ctx, p.cudaDevice(), m.Dir)
	if err != nil {
		return err
	}
	p.title, p.rounds = "Four cached layers of the dense model as a .pt file, from Python, "+m.String(), p.diskRounds
	plain, mine := py.trial("pt", "safetensors", speed(ours, "Penstock, as safetensors")), py.trial("pt", "penstock", speed(ours, "Penstock"))
	theirs := []*row{py.trial("pt", "read", speed(peer, "torch.load")), py.trial("pt", "mmap", speed(peer, "torch.load, with mmap"))}
	p.want(ratioAtLeast(p.title, mine, 0.85, "the same as safetensors", plain), ratioAtLeast(p.title, mine, 3, "torch.load", theirs...))
	return nil
}

func planPythonDCP(ctx context.Context, p *plan) error {
	c, m, err := p.withModel(ctx, "moe")
	if err != nil {
		return err
	}
	py, err := p.startTrials(ctx, p.cudaDevice(), m.Dir)
	if err != nil {
		return err
	}
	p.title, p.rounds, p.before = "torch.distributed.checkpoint on one rank, "+m.String(), p.diskRounds, nil
	disk := p.addCeiling("O_DIRECT write of the disk", measure.DirectWrite(p.dir, p.diskSize))
	link := p.add(duration(ceiling, "One pinned copy to the host", milliseconds), func(context.Context) (float64, error) {
		rate, err := timed(int64(len(c.landing)), func() error { return c.memory.CopyTo(c.landing) })
		return float64(m.bytes(whole)) / rate / 1e6, err
	})
	add := func(who role, name, way string) (durable, pause, load *row) {
		durable = speed(who, name+", async_save until durable")
		pause, load = duration(who, name+", its pause", milliseconds), speed(who, name+", cached load")
		py.trial("checkpoint", way, durable, pause, load)
		return durable, pause, load
	}
	durable, pause, load := add(ours, "penstock.dcp", "penstock")
	theirDurable, theirPause, theirLoad := add(peer, "PyTorch's own", "torch")
	p.want(
		goal{work: p.title + ", the pause", text: "at most 1.3x one copy over the link", row: pause, lowestOf: []*row{link}, holds: atMost(1.3)},
		goal{work: p.title + ", the pause", text: "no longer than PyTorch's with pinned staging", row: pause, lowestOf: []*row{theirPause}, holds: atMost(1)},
		ratioAtLeast(p.title+", until durable", durable, 2, "FileSystemWriter, or else the next", theirDurable),
		ratioAtLeast(p.title+", until durable", durable, 0.95, "the disk's write rate", disk),
		ratioAtLeast(p.title+", cached load", load, 4, "FileSystemReader", theirLoad),
	)
	return nil
}

func planAIOHandle(ctx context.Context, p *plan) error {
	py, err := p.startTrials(ctx, "cpu", "")
	if err != nil {
		return err
	}
	p.title, p.rounds = "DeepSpeed's aio_handle", p.diskRounds
	for _, size := range []struct{ trial, text string }{{"aio_large", sizeText(p.diskSize)}, {"aio_small", "1 MiB"}} {
		add := func(who role, name, way string) (read, write *row) {
			read, write = speed(who, fmt.Sprint(name, ", uncached read of ", size.text)), speed(who, fmt.Sprint(name, ", write of ", size.text))
			return py.trial(size.trial, way, read, write), write
		}
		read, write := add(ours, "Penstock's aio_handle", "penstock")
		theirRead, theirWrite := add(peer, "DeepSpeed's aio_handle", "deepspeed")
		p.want(
			ratioAtLeast("aio_handle, an uncached read of "+size.text, read, 1, "DeepSpeed's op", theirRead),
			ratioAtLeast("aio_handle, a write of "+size.text, write, 1, "DeepSpeed's op", theirWrite),
		)
	}
	return nil
}

func planGDSHandle(ctx context.Context, p *plan) error {
	if _, err := p.needCard(); err != nil {
		return err
	}
	py, err := p.startTrials(ctx, p.cudaDevice(), "")
	if err != nil {
		return err
	}
	p.title, p.rounds = "DeepSpeed's gds_handle", p.diskRounds
	mine := py.trial("gds", "penstock", speed(ours, "Penstock's gds_handle, cached read"))
	theirs := []*row{py.trial("gds", "deepspeed", speed(peer, "DeepSpeed's gds_handle")), py.trial("gds", "kvikio", speed(peer, "KvikIO"))}
	p.want(ratioAtLeast("gds_handle, a cached read of "+sizeText(p.diskSize), mine, 1.5, "the faster of DeepSpeed's op and KvikIO", theirs...))
	return nil
}

func planExport(ctx context.Context, p *plan) error {
	py, err := p.startTrials(ctx, "cpu", "")
	if err != nil {
		return err
	}
	p.title, p.rounds = fmt.Sprintf("An uncached F32 .distcp folder of %s, exported as BF16", sizeText(2*p.diskSize)), p.diskRounds
	disk := py.trial("export", "disk", speed(ceiling, "Reading as much and then writing half, with O_DIRECT"))
	mine := speed(ours, "penstock convert")
	memory := mine.beside("peak memory", mebibytes)
	py.trial("export", "penstock", mine, memory)
	theirs := speed(peer, "dcp_to_torch_save, which stays F32, synced")
	py.trial("export", "torch", theirs, theirs.beside("peak memory", mebibytes))
	p.want(
		ratioAtLeast(p.title, mine, 0.85, "the disk", disk),
		ratioAtLeast(p.title, mine, 1, "dcp_to_torch_save", theirs),
		goal{work: p.title, text: "under 2 GB of memory", row: memory, holds: atMost(2e9 / (1 << 20))},
	)
	return nil
}
