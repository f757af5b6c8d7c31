package tasks

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/penstock-go/penstock/builder"
)

// Dist makes an archive of the command for other machines, with its checksum: cuda and gds are in, whatever is
// installed here, and io_uring is out, as the binary would not start without liburing.
func Dist(ctx context.Context, w io.Writer) (err error) {
	gds := builder.GDS
	gds.PathVariable = "" // this machine's paths mean nothing there
	plan := detect(ctx, []*builder.Op{&builder.AsyncIO, &builder.IOUring, &builder.CUDA, &gds},
		"DS_SKIP_CUDA_CHECK=1", "DS_BUILD_AIO=1", "DS_BUILD_IO_URING=1", "DS_BUILD_CUDA=1", "DS_BUILD_GDS=1")
	if err := os.MkdirAll("dist", 0o755); err != nil {
		return err
	}
	// The files are made aside, so that a run that fails leaves the last archive whole.
	work, err := os.MkdirTemp("dist", ".work-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()

	program := filepath.Join(work, "penstock")
	target := builder.Target{Package: mainPackage, Output: program, Flags: append(vcsFlags(ctx), "-trimpath")}
	if err := plan.Build(ctx, target); err != nil {
		return err
	}
	archive, err := pack(ctx, program)
	if err != nil {
		return err
	}
	put := func(name string, data []byte) error {
		if err := os.WriteFile(filepath.Join(work, name), data, 0o644); err != nil {
			return err
		}
		return os.Rename(filepath.Join(work, name), filepath.Join("dist", name))
	}
	name := "penstock-" + platform(ctx) + ".tar.gz"
	if err := put(name, archive); err != nil {
		return err
	}
	if err := put(name+".sha256", fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(archive), name)); err != nil {
		return err
	}
	fmt.Fprintf(w, "Built dist/%s with async_io, cuda and gds\n", name)
	return nil
}

// pack returns a compressed tar file of one program. It runs tar because archive/tar imports os/user, which uses cgo.
func pack(ctx context.Context, program string) ([]byte, error) {
	// Whoever unpacks it has to be able to run it, whatever the umask was here.
	if err := os.Chmod(program, 0o755); err != nil {
		return nil, err
	}
	dir, name := filepath.Split(program)
	var archive bytes.Buffer
	err := run(&archive, exec.CommandContext(ctx, "tar", "-czf", "-", "--owner=0", "--group=0", "--numeric-owner", "-C", dir, name))
	return archive.Bytes(), err
}
