//go:build linux

package builder_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/testkit/probetest"
	"github.com/penstock-go/penstock/probe"
)

const (
	driverOpen = "int cuFileDriverOpen(void) { return 0; }"
	cufilePath = "/usr/local/cuda/lib64/libcufile.so.0"
)

// detectGPU plans cuda and gds on a machine that has only what is under root.
func detectGPU(t *testing.T, root string, settings ...string) (plan *builder.Plan, cuda, gds *builder.Result) {
	t.Helper()
	plan = builder.Detect(t.Context(), probe.Host{Root: root, Env: probetest.Env(t, settings...)}, &builder.GDS)
	return plan, plan.Results[0], plan.Results[1]
}

func TestSwitches(t *testing.T) {
	with, without := t.TempDir(), t.TempDir()
	probetest.Library(t, with+cufilePath, driverOpen)
	for _, c := range []struct{ root, env, tags, failure string }{
		{with, "", "", ""},
		{with, "DS_BUILD_GDS=0", "nogds", ""},
		{with, "DS_BUILD_CUDA=0", "nocuda,nogds", ""},
		{with, "DS_BUILD_OPS=0", "nocuda,nogds", ""},
		{with, "DS_BUILD_OPS=0 DS_BUILD_GDS=1", "", ""},
		{with, "DS_BUILD_CUDA=0 DS_BUILD_GDS=1", "nocuda,nogds", "DS_BUILD_GDS=1, but gds cannot be built: needs cuda: left out by DS_BUILD_CUDA=0"},
		{with, "DS_BUILD_GDS=maybe", "", "DS_BUILD_GDS=maybe is neither 0 nor 1"},
		{with, "GOFLAGS=-tags=mine,nogds DS_BUILD_GDS=0", "mine,nogds", ""},
		{with, "CGO_ENABLED=0 DS_BUILD_OPS=1", "nocuda,nogds", "CGO_ENABLED=0"},
		{with, "GOOS=darwin DS_BUILD_OPS=1", "nocuda,nogds", "need Linux"},
		{with, "LDFLAGS=-static DS_SKIP_CUDA_CHECK=1 DS_BUILD_CUDA=1", "nocuda,nogds", "statically linked"},
		{with, "GOFLAGS=-ldflags=-extldflags=-static", "nocuda,nogds", ""},
		{with, "LDFLAGS=-static-libgcc", "", ""},
		{without, "", "nocuda,nogds", ""},
		{without, "DS_BUILD_GDS=1", "nocuda,nogds", "no CUDA toolkit or driver"},
		{without, "DS_BUILD_OPS=1 DS_BUILD_CUDA=0 DS_BUILD_GDS=0", "nocuda,nogds", ""},
		{without, "DS_SKIP_CUDA_CHECK=1 DS_BUILD_GDS=1", "", ""},
		{without, "DS_SKIP_CUDA_CHECK=1 DS_BUILD_GDS=0", "nogds", ""},
		{without, "DS_SKIP_CUDA_CHECK=1 CC=nonesuch", "nocuda,nogds", ""},
	} {
		t.Run(c.env, func(t *testing.T) {
			t.Parallel()
			plan, _, _ := detectGPU(t, c.root, strings.Fields(c.env)...)
			if got := strings.Join(plan.Tags(), ","); got != c.tags {
				t.Errorf("tags %q, want %q", got, c.tags)
			}
			if err := plan.Err(); (err == nil) != (c.failure == "") || !strings.Contains(fmt.Sprint(err), c.failure) {
				t.Errorf("got %v, want %q", err, c.failure)
			}
			if strings.Contains(c.env, "DS_SKIP") && strings.Contains(plan.Table(), "set DS_SKIP") {
				t.Errorf("it asks for what is set:\n%s", plan.Table())
			}
			for _, r := range plan.Results {
				if !r.Compatible && r.Reason == "" || !r.Selected && (r.Reason == "" || r.Remedy == "") {
					t.Errorf("%s lacks a reason or a remedy: %+v", r.Op.Name, r)
				}
			}
		})
	}
}

func TestROCmUnlessNVIDIAsDriverIsThere(t *testing.T) {
	root := probetest.Tree(t, "opt/rocm/bin/hipcc")
	probetest.Library(t, root+cufilePath, driverOpen)
	_, cuda, gds := detectGPU(t, root)
	for _, r := range []*builder.Result{cuda, gds} {
		if r.Compatible || !strings.Contains(r.Reason, "ROCm") {
			t.Errorf("%s: %+v", r.Op.Name, r)
		}
	}
	probetest.Library(t, root+"/usr/lib64/libcuda.so.1", "int cuInit;")
	if _, _, gds := detectGPU(t, root); !gds.Compatible {
		t.Error(gds.Reason)
	}
}

func TestFlawedLibraries(t *testing.T) {
	root := t.TempDir()
	expect := func(compatible bool, reason string) {
		t.Helper()
		if _, _, gds := detectGPU(t, root); gds.Compatible != compatible || !strings.Contains(gds.Reason, reason) {
			t.Errorf("compatible %v (%s), want %v (%s)", gds.Compatible, gds.Reason, compatible, reason)
		}
	}
	probetest.Library(t, root+"/libneeded.so", "int needed(void) { return 0; }")
	probetest.Library(t, root+cufilePath, "int needed(void); int cuFileDriverOpen(void) { return needed(); }", "-L"+root, "-lneeded")
	expect(true, "found, not loadable: libneeded.so: cannot open shared object file")

	probetest.Library(t, root+cufilePath, "int other;")
	expect(false, "cuFileDriverOpen does not link from "+root+cufilePath)

	if err := os.Truncate(root+cufilePath, 10); err != nil {
		t.Fatal(err)
	}
	expect(false, "file too short")
}

func TestLinkedLibraryMustBuildAndLoad(t *testing.T) {
	dir := t.TempDir()
	op := builder.Op{Name: "x", Needs: []builder.Need{builder.Function("x", "x")}}
	detect := func() *builder.Result {
		return builder.Detect(t.Context(), probe.Host{Env: probetest.Env(t, "LDFLAGS=-L"+dir)}, &op).Results[0]
	}
	probetest.Library(t, dir+"/libx.so.1", "int x(void) { return 0; }")
	if r := detect(); r.Compatible || !strings.Contains(r.Reason, "does not link with -lx") {
		t.Errorf("without the development link: %+v", r)
	}
	probetest.Library(t, dir+"/libx.so.1", "int y(void); int x(void) { return y(); }")
	if r := detect(); r.Compatible || !strings.Contains(r.Reason, "not loadable") {
		t.Errorf("with a need of its own: %+v", r)
	}
}

func TestRealCuFileIsFoundAtRunTime(t *testing.T) {
	var fingerprints []string
	for _, name := range []string{"cufile-1.7", "cufile-1.13", "cufile-1.17"} {
		prefix := probetest.Prefix(t, name)
		for _, setting := range []string{"CUDA_HOME=" + prefix, "LDFLAGS=-L" + prefix + "/lib"} {
			plan, _, gds := detectGPU(t, "", setting)
			want := "-ldflags=-X " + builder.GDS.PathVariable + "=" + prefix + "/lib/libcufile.so.0"
			if !gds.Selected || gds.Reason != "" || !slices.Contains(plan.Flags(), want) {
				t.Errorf("%s: %q: %s", setting, plan.Flags(), gds.Reason)
			}
			fingerprints = append(fingerprints, plan.Fingerprint())
		}
	}
	if len(slices.Compact(fingerprints)) != 3 {
		t.Errorf("want one fingerprint for each toolkit, got %q", fingerprints)
	}
}

func TestPlansThatCannotBeCarriedOut(t *testing.T) {
	loop := builder.Op{Name: "loop"}
	loop.Requires = []*builder.Op{&loop, nil}
	host := probe.Host{Env: []string{}}
	if err := builder.Detect(t.Context(), host, &loop).Err(); !strings.Contains(fmt.Sprint(err), "requires itself") {
		t.Errorf("cycle: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := builder.Detect(ctx, host, &builder.AsyncIO).Err(); !errors.Is(err, context.Canceled) {
		t.Errorf("cancelled: %v", err)
	}
}
