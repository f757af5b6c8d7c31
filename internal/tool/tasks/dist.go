package tasks

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"

	"github.com/penstock-go/penstock/builder"
)

// Dist makes archives of the command for other machines, each with its checksum and with every op, whatever is
// installed here. With the toolchain for glibcFloor there is one for each architecture. A compiler that CC names, or the
// machine's own, makes one.
func Dist(ctx context.Context, w io.Writer, archFlag *string) error {
	arch, err := targetArch(ctx, archFlag)
	if err != nil {
		return err
	}
	host := builder.GoHost(ctx)
	var tools toolchain
	if host.Getenv("CC") == "" {
		if tools, err = findToolchain(ctx, w); err != nil {
			return err
		}
	}
	if tools == "" || archFlag != nil || host.Getenv("GOARCH") != "" {
		return distFor(ctx, w, arch, tools)
	}
	for _, arch := range slices.Sorted(maps.Keys(processors)) {
		if err := distFor(ctx, w, arch, tools); err != nil {
			return err
		}
	}
	return nil
}

func distFor(ctx context.Context, w io.Writer, arch string, tools toolchain) (err error) {
	settings := append(archSettings(ctx, arch), "DS_SKIP_CUDA_CHECK=1", "DS_BUILD_AIO=1", "DS_BUILD_IO_URING=1", "DS_BUILD_CUDA=1", "DS_BUILD_GDS=1")
	if tools != "" {
		if _, err := os.Stat(tools.compiler(arch)); err != nil {
			return fmt.Errorf("%w. %s must name a conda prefix with %s", err, toolchainVariable, strings.Join(toolchainPackages, " "))
		}
		settings = append(settings, "CC="+tools.compiler(arch))
	}
	gds, project := builder.GDS, Penstock
	gds.PathVariable = "" // this machine's paths mean nothing there
	project.Ops = []*builder.Op{&builder.AsyncIO, &builder.IOUring, &builder.CUDA, &gds}
	// Not detect, whose Confirm would compile without -trimpath, and so for nothing.
	plan := project.plan(ctx, settings...)
	if err := os.MkdirAll("dist", 0o755); err != nil {
		return err
	}
	// The files are made aside, so that a run that fails leaves the last archive whole.
	work, err := os.MkdirTemp("dist", ".work-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()

	put := func(name string, data []byte) error {
		if err := os.WriteFile(filepath.Join(work, name), data, 0o644); err != nil {
			return err
		}
		return os.Rename(filepath.Join(work, name), filepath.Join("dist", name))
	}
	program := filepath.Join(work, "penstock")
	target := builder.Target{Package: project.Package, Output: program, Flags: append(vcsFlags(ctx), "-trimpath")}
	if tools != "" {
		// Conda patches gcc's specs to record the prefix as an RPATH, so the link gets the unpatched ones. Their path is
		// fixed, since it goes into the build ID.
		specs, name := new(bytes.Buffer), "."+arch+".specs"
		if err := run(specs, exec.CommandContext(ctx, tools.compiler(arch), "-dumpspecs")); err != nil {
			return err
		}
		if err := put(name, specs.Bytes()); err != nil {
			return err
		}
		target.LDFlags = []string{"-extldflags=-specs=dist/" + name}
	}
	if err := plan.Build(ctx, target); err != nil {
		return err
	}
	needed, err := glibcNeeded(program)
	if err != nil {
		return err
	}
	tooNew := needed != nil && needed.GreaterThan(version.Must(version.NewVersion(glibcFloor)))
	if tooNew && tools != "" {
		return fmt.Errorf("the program needs glibc %s, not %s: check %s, CFLAGS and LDFLAGS", needed.Original(), glibcFloor, toolchainVariable)
	}
	archive, err := pack(ctx, program)
	if err != nil {
		return err
	}
	name := "penstock-linux-" + arch + ".tar.gz"
	if err := put(name, archive); err != nil {
		return err
	}
	if err := put(name+".sha256", fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(archive), name)); err != nil {
		return err
	}
	fmt.Fprintf(w, "Built dist/%s with every op\n", name)
	if tooNew {
		fmt.Fprintf(w, "It needs glibc %s. For one that runs on %s, unset CC, and install micromamba or set %s.\n", needed.Original(), glibcFloor, toolchainVariable)
	}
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
