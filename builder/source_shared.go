package builder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/penstock-go/penstock/builder/internal/native"
	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/probe"
)

// SharedLibrary compiles the op's [Sources] into a shared library for this machine, unless the cache has it, and
// returns its path. Package jit loads it; calling it alone fills the cache early. The op's needs must be met, but its
// switch is not read: that says only what is built ahead of time.
//
// If the machine lacks a need or a compiler, the error matches [errors.ErrUnsupported]. That of a failed compile holds
// the compiler's words.
func SharedLibrary(ctx context.Context, host probe.Host, op *Op) (string, error) {
	ctx = nilctx.Replace(ctx)
	if op == nil {
		return "", errors.New("compile: the op is nil")
	}
	if op.Sources == nil {
		return "", fmt.Errorf("compile op %s: it has no sources", op.Name)
	}
	// The go command's settings describe some other build.
	host.Env = append(host.Environ(), "CGO_ENABLED=1", "GOOS="+runtime.GOOS, "GOARCH="+runtime.GOARCH)
	p := detectNeeds(ctx, host, op)
	path, err := "", p.err
	if err == nil {
		path, err = p.shared(ctx, p.result(op))
	}
	if err != nil {
		return "", fmt.Errorf("compile op %s: %w", op.Name, cmp.Or(ctx.Err(), err))
	}
	return path, nil
}

func (p *Plan) shared(ctx context.Context, r *Result) (string, error) {
	if !r.Compatible {
		return "", fmt.Errorf("%w: %s. %s", errors.ErrUnsupported, r.unmet, r.cure)
	}
	job, err := sourceJob(r, native.Shared)
	if err != nil {
		return "", err
	}
	tools, err := p.toolchain(ctx, job)
	if err != nil {
		return "", fmt.Errorf("%w: %w. %s", errors.ErrUnsupported, err, p.remedy(r, toolchainRemedy))
	}
	for _, required := range r.Op.Requires {
		if required.Sources != nil {
			path, err := p.shared(ctx, p.result(required))
			if err != nil {
				return "", fmt.Errorf("needs %s: %w", required.Name, err)
			}
			job.LDFlags = append(job.LDFlags, path)
		}
		job.LDFlags = append(job.LDFlags, p.result(required).ldflags...)
	}
	return tools.Build(ctx, job)
}
