package report

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/penstock-go/penstock/internal/tool/machine"
)

// SampleBytes is how much the trial of a folder reads.
const SampleBytes = 1 << 20

// A Dir is the folder that --dir names.
type Dir struct {
	Path string `json:"path"`
	machine.Storage
	MemoryAlignment int64    `json:"memory_alignment,omitempty"`
	OffsetAlignment int64    `json:"offset_alignment,omitempty"`
	Transfer        Transfer `json:"transfer"`

	sample string // the file to read
	ours   bool   // we made it
}

// openDir finds a file for the child to read. The parent makes it, so that a child that crashes leaves nothing.
func openDir(root, name string) (*Dir, error) {
	path, err := filepath.Abs(name)
	if err != nil {
		return nil, err
	}
	folder := filepath.Join(root, path)
	if info, err := os.Stat(folder); err != nil {
		return nil, fmt.Errorf("--dir: %w", err)
	} else if !info.IsDir() {
		return nil, fmt.Errorf("--dir: %s is not a folder", name)
	}
	d := &Dir{Path: path}
	if err := d.writeSample(folder); err != nil {
		// Models are often mounted read-only.
		if d.sample = existingSample(folder); d.sample == "" {
			d.Transfer.Reason = fmt.Sprintf("it has no readable file of %s, and none can be made: %v", size(SampleBytes), err)
			d.Transfer.Remedy = "Name a folder on that file system that is writable, or holds such a file."
			return d, nil
		}
	}
	d.MemoryAlignment, d.OffsetAlignment = machine.DirectAlignment(d.sample)
	return d, nil
}

func (d *Dir) writeSample(folder string) error {
	f, err := os.CreateTemp(folder, ".penstock-check-")
	if err != nil {
		return err
	}
	d.sample, d.ours = f.Name(), true
	_, err = io.CopyN(f, rand.Reader, SampleBytes)
	if err = cmp.Or(err, f.Sync(), f.Close()); err != nil {
		d.clean()
	}
	return err
}

func existingSample(folder string) string {
	entries, _ := os.ReadDir(folder) // those that could be read will do
	for _, entry := range entries {
		// A link may lead to another file system, and another check's sample is about to go.
		if info, err := entry.Info(); err != nil || !info.Mode().IsRegular() || info.Size() < SampleBytes || strings.HasPrefix(entry.Name(), ".penstock-") {
			continue
		}
		if f, err := os.Open(filepath.Join(folder, entry.Name())); err == nil && f.Close() == nil {
			return f.Name()
		}
	}
	return ""
}

func (d *Dir) clean() {
	if d.ours {
		_ = os.Remove(d.sample)
	}
	d.sample, d.ours = "", false
}

func (d *Dir) record(storage machine.Storage, q *question) {
	d.Storage = storage
	switch {
	case q.answer.Transfer != nil:
		d.Transfer = *q.answer.Transfer
	case q.answer.Reason != "":
		d.Transfer.Reason, d.Transfer.Remedy = q.answer.Reason, q.answer.Remedy
	case d.sample != "":
		d.Transfer.Reason = cmp.Or(q.err, errors.New("there is no binary to try it")).Error()
	}
}

func (r *Report) judgeDir() {
	d := r.Dir
	if d == nil {
		return
	}
	if say := r.about(inDir, "file system"); d.FileSystem == "" {
		say(Unknown, "/proc/self/mountinfo does not show it", "")
	} else {
		say(Info, fmt.Sprintf("%s, from %s, at %s", d.FileSystem, d.Source, d.MountPoint), "")
	}
	r.judgeSharedStorage()
	r.judgeRAIDByP2PDMA()
	switch say := r.about(inDir, "device"); {
	case isFalse(d.UdevRecord):
		say(No, cmp.Or(d.Device, d.Source)+" has no udev record, so cuFile refuses its files", udevInContainer)
	case d.UdevRecord != nil:
		say(OK, cmp.Or(d.Device, d.Source)+", known to udev", "")
	default:
		say(Info, cmp.Or(d.Device, "no block device is visible"), "")
	}
	t := d.Transfer
	alignment := fmt.Sprintf("alignment: memory %s, offset %s", shown("%d", d.MemoryAlignment), shown("%d", d.OffsetAlignment))
	switch say := r.about(inDir, "O_DIRECT"); {
	case t.Direct == nil:
		say(Unknown, "not tried; "+alignment, "")
	case *t.Direct:
		say(OK, alignment, "")
	default:
		say(No, "refused, so reads go through the page cache", "For data larger than memory, or for DMA, use ext4 or XFS on a local disk.")
	}
	for _, disk := range d.Disks {
		r.judgeDistances(disk)
	}
	switch say := r.about(inDir, "route"); {
	case t.Route == "" && t.Remedy != "" && d.sample != "":
		say(No, t.Reason, t.Remedy)
	case t.Route == "":
		say(Unknown, t.Reason, t.Remedy)
	case t.Reason != "":
		say(OK, t.Detail+": "+t.Reason, "")
	default:
		say(OK, t.Detail, "")
	}
}

func (r *Report) judgeDistances(disk machine.Disk) {
	say := r.about(inDir, "distance")
	if len(r.GPUs) == 0 {
		return
	} else if disk.PCI == "" {
		say(Unknown, disk.Name+" is not on a PCI bus that can be seen", "")
		return
	}
	var order []machine.Distance
	names := map[machine.Distance][]string{}
	for i, distance := range disk.Distances {
		if names[distance] == nil {
			order = append(order, distance)
		}
		names[distance] = append(names[distance], gpuName(r.GPUs[i]))
	}
	var parts []string
	for _, distance := range order {
		parts = append(parts, fmt.Sprintf("GPU %s: %s", strings.Join(names[distance], ","), distance))
	}
	if isTrue(r.System.VM) {
		parts = append(parts, "as this virtual machine shows it")
	}
	say(Info, fmt.Sprintf("%s (%s) to %s", disk.Name, disk.PCI, strings.Join(parts, "; ")), "")
}
