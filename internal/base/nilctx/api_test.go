//go:build linux

package nilctx_test

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/probe"
)

// Requests are tested with their handles.
func TestTheAPIRefusesANilContext(t *testing.T) {
	var none context.Context
	dir := t.TempDir()
	name := filepath.Join(dir, "model.safetensors")
	h, err := aio.New(aio.Config{})
	testkit.Check(t, err)
	defer func() { testkit.Check(t, h.Close()) }()
	_, writerErr := h.NewWriter(none, name)
	model := filepath.Join(t.TempDir(), "model.safetensors")
	testkit.Check(t, safetensors.Save(t.Context(), h, model, nil, nil))
	_, loadErr := safetensors.Load(none, h, model, nil)

	host := builder.GoHost(none)
	host.Env = append(host.Env, "CC=true", "PKG_CONFIG=true")
	compiler, compilerErr := host.Compiler(none)
	_, packageTrial := host.PkgConfig(none, "zlib")
	plan := builder.Detect(none, host)
	plan.Confirm(none, dir)
	_, sharedErr := builder.SharedLibrary(none, host, &builder.Op{Name: "op", Sources: &builder.Sources{FS: os.DirFS(dir)}})

	for _, err := range []error{
		writerErr, loadErr, safetensors.Save(none, h, name, nil, nil), safetensors.Save(none, h, filepath.Join(dir, "folder"), nil, nil),
		compilerErr, packageTrial, compiler.Link(none, ""), compiler.Load(none, name), probe.HasFunction(none, "puts", ""),
		plan.Err(), plan.Command(none, "version").Run(), plan.Build(none, builder.Target{Output: name}), sharedErr, builder.ClearCache(none, host),
	} {
		testkit.Fails(t, err, fs.ErrInvalid, "nil context")
	}
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("the folder holds %v (%v)", left, err)
	}
}
