package builder

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/probe"
)

// GoHost returns this machine as the go command sees it, with the settings that `go env -w` has stored.
func GoHost(ctx context.Context) probe.Host {
	ctx = nilctx.Replace(ctx)
	host := probe.Host{Env: os.Environ()}
	var stored map[string]string
	if text, err := exec.CommandContext(ctx, "go", "env", "-changed", "-json").Output(); err != nil ||
		json.Unmarshal(text, &stored) != nil {
		return host // a broken go command speaks for itself in the build
	}
	for _, name := range []string{
		"CC", "CXX", "CGO_ENABLED", "CGO_CFLAGS", "CGO_CPPFLAGS", "CGO_CXXFLAGS", "CGO_LDFLAGS", "GOFLAGS", "GOOS", "GOARCH",
	} {
		if value := stored[name]; value != "" && host.Getenv(name) == "" {
			host.Env = append(host.Env, name+"="+value)
		}
	}
	return host
}

// Command returns `go VERB args...` with the plan's flags and environment. It does not look at [Plan.Err].
func (p *Plan) Command(ctx context.Context, verb string, args ...string) *exec.Cmd {
	ctx = nilctx.Replace(ctx)
	cmd := exec.CommandContext(ctx, "go", slices.Concat([]string{verb}, p.Flags(), args)...)
	cmd.Env = append(p.host.Environ(), p.Env()...)
	return cmd
}

// Confirm compiles the ops' own packages, in the module at dir, and makes those that fail incompatible. That catches
// what small trials cannot, such as a flag that suits C but not cgo. A later build reuses the work.
func (p *Plan) Confirm(ctx context.Context, dir string) {
	ctx = nilctx.Replace(ctx)
	const remedy = "Correct CC, CFLAGS or LDFLAGS, or their CGO_ forms."
	if p.noCgo != nil {
		return
	}
	compile := func(pkg string) *probe.Trial {
		cmd := p.Command(ctx, "build", pkg)
		cmd.Dir = dir
		output, err := cmd.CombinedOutput()
		// The first line only names the package.
		return &probe.Trial{Command: cmd.Args, Output: strings.TrimPrefix(string(output), "# "+pkg+"\n"), Err: err}
	}
	runtime := compile("runtime/cgo")
	if !runtime.OK() {
		p.noCgo = fmt.Errorf("cgo does not work with this compiler and its flags: %w", runtime)
	}
	for _, r := range p.Results {
		if p.noCgo != nil {
			r.Trials = append(r.Trials, runtime)
			r.refuse(p.noCgo.Error(), remedy)
		} else if r.Selected && r.Op.Package != "" {
			if t := r.keep(compile(r.Op.Package)); !t.OK() {
				r.broken = true
				r.refuse(r.Op.Package+" does not compile: "+t.Error(), remedy)
			}
		}
	}
	if p.err == nil {
		p.err = ctx.Err()
	}
	p.choose()
}
