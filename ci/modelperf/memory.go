package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/penstock-go/penstock/ci/internal/procfile"
	"github.com/penstock-go/penstock/ci/internal/program"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// childVariable names a sparse model, and makes this program the process whose memory is measured.
const childVariable = "MODELPERF_CHILD"

// tensorEnd is the last bytes of a tensor of a sparse model. Every sixteenth has a mark there, and the rest a hole.
func tensorEnd(i int) (data []byte, marked bool) {
	data, marked = make([]byte, smallBytes), i%16 == 15
	if marked {
		measure.Pattern(i).Fill(data, 0)
	}
	return data, marked
}

func (r *rig) memory(ctx context.Context) (result, error) {
	res := result{
		Target: "the same host memory for ten times the bytes, within 10%",
		Method: "What one load adds to the VmHWM of a new process, beyond what an allocation of the same size adds by itself. The files are sparse, with a marked block " +
			"in every 16th tensor; the end of each tensor is verified",
	}
	for _, tensors := range []int{10 * largeTensors, largeTensors} {
		peak, err := r.peakOfLoad(ctx, tensors)
		if err != nil {
			return res, err
		}
		size := humanize.IBytes(uint64(int64(tensors) * r.tensorBytes))
		res.Rows = append(res.Rows, newRow("loading "+size+":", "MiB", measure.Samples{measure.Rate(peak) / (1 << 20)}))
	}
	res.judge(func(ratio float64) bool { return ratio <= 1.1 })
	return res, nil
}

func (r *rig) peakOfLoad(ctx context.Context, tensors int) (peak int64, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	file, err := os.Create(filepath.Join(r.dir, "sparse.safetensors"))
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()
	start, err := file.Write(header(tensors, r.tensorBytes))
	for i := 0; i < tensors && err == nil; i++ {
		// The last tensor is marked, which gives the file its length.
		if data, marked := tensorEnd(i); marked {
			_, err = file.WriteAt(data, int64(start)+int64(i+1)*r.tensorBytes-smallBytes)
		}
	}
	if err := errors.Join(err, file.Sync()); err != nil {
		return 0, err
	}
	out, err := program.Program{Name: self, Env: []string{childVariable + "=" + file.Name()}}.Output(ctx)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(strings.TrimSpace(out), 10, 64)
}

func memoryChild(ctx context.Context, path string) (err error) {
	h, err := gds.New(gds.Config{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.Close()) }()
	floor, err := peakOfAllocation(h, path)
	if err != nil {
		return err
	}
	m, err := safetensors.Load(ctx, h, path, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.Free()) }()
	peak, err := procfile.Bytes("/proc/self/status", "VmHWM")
	if err != nil {
		return err
	}
	got := make([]byte, smallBytes)
	for i, t := range m.Tensors {
		end, err := t.GPU.Slice(t.Size()-smallBytes, smallBytes)
		if err != nil {
			return err
		}
		if err := end.CopyTo(got); err != nil {
			return err
		}
		if want, _ := tensorEnd(i); !bytes.Equal(got, want) {
			return fmt.Errorf("wrong data at the end of %s", t.Name)
		}
	}
	_, err = fmt.Println(peak - floor)
	return err
}

// peakOfAllocation finds what the context and the driver's books on so much GPU memory take, loaded or not.
func peakOfAllocation(h *gds.Handle, path string) (int64, error) {
	info, err := os.Stat(path)
	if err != nil {
		return 0, err
	}
	b, err := h.Alloc(info.Size())
	if err != nil {
		return 0, err
	}
	peak, err := procfile.Bytes("/proc/self/status", "VmHWM")
	return peak, errors.Join(err, b.Free())
}
