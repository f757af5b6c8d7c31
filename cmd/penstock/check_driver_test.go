//go:build linux

package main

import (
	"encoding/json"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/probetest"
	"github.com/penstock-go/penstock/internal/tool/machine"
	"github.com/penstock-go/penstock/internal/tool/nvml"
	"github.com/penstock-go/penstock/internal/tool/report"
)

// nvmlSource is one GPU in a virtual machine, where several questions get 3, "not supported", after a stray write.
const nvmlSource = `#include <stdlib.h>
#include <string.h>
#define GIVE(name, value) int name(void *d, int *out) { *out = value; return value == 99 ? 3 : 0; }
int nvmlInit(void) { if (getenv("ABORT")) abort(); return 0; }
int nvmlShutdown(void) { return 0; }
const char *nvmlErrorString(int code) { return "error"; }
int nvmlSystemGetDriverVersion(char *out) { strcpy(out, "580.1"); return 0; }
int nvmlSystemGetCudaDriverVersion(int *out) { *out = 13000; return 0; }
int nvmlDeviceGetCount(int *out) { *out = 1; return 0; }
int nvmlDeviceGetHandleByIndex(int i, void **out) { *out = malloc(1); return 0; }
int nvmlDeviceGetName(void *d, char *out) { strcpy(out, "Test GPU"); return 0; }
int nvmlDeviceGetUUID(void) { return 3; }
int nvmlDeviceGetMemoryInfo(void *d, long long *out) { *out = 80LL << 30; return 0; }
int nvmlDeviceGetCudaComputeCapability(void *d, int *major, int *minor) { *major = 8; *minor = 9; return 0; }
int nvmlDeviceGetPciInfo(void *d, char *out) { strcpy(out + 36, "0000ABCD:EF:00.0"); return 0; }
GIVE(nvmlDeviceGetBAR1MemoryInfo, 99)
GIVE(nvmlDeviceGetCurrPcieLinkGeneration, 99)
GIVE(nvmlDeviceGetCurrPcieLinkWidth, 99)
GIVE(nvmlDeviceGetMaxPcieLinkGeneration, 4)
GIVE(nvmlDeviceGetMaxPcieLinkWidth, 16)
`

func TestCheckThroughNVML(t *testing.T) {
	if !nvml.Built {
		testkit.Lacks(t, "nvml", "it is left out of this build")
	}
	dir := t.TempDir()
	probetest.Library(t, dir+"/libnvidia-ml.so.1", nvmlSource)
	check := func(args string, settings ...string) []byte {
		cmd := exec.Command("penstock", strings.Fields(args)...)
		cmd.Env = append(append(cmd.Environ(), "LD_LIBRARY_PATH="+dir, cuda.LibraryEnv+"=/no/such/libcuda.so.1"), settings...)
		output, err := cmd.Output()
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return output
	}
	var r report.Report
	if err := json.Unmarshal(check("check --json"), &r); err != nil {
		t.Fatal(err)
	}
	want := []machine.GPU{{Name: "Test GPU", Generation: "Ada", Capability: "8.9", MemoryBytes: 80 << 30, PCI: "abcd:ef:00.0",
		MaxLink: machine.Link{Generation: 4, Width: 16}, Sources: []string{"nvml"}}}
	if !reflect.DeepEqual(r.GPUs, want) || r.Versions.DriverCUDA != "13.0" {
		t.Errorf("got %+v with %+v, want %+v", r.GPUs, r.Versions, want)
	}
	if text := string(check("check --verbose", "ABORT=1")); !strings.Contains(text, "SIGABRT") || !strings.Contains(text, "Limits") {
		t.Errorf("want a whole report, and the crash:\n%s", text)
	}
}
