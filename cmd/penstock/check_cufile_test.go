//go:build linux

package main

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/probetest"
	"github.com/penstock-go/penstock/internal/testkit/realcufile"
	"github.com/penstock-go/penstock/internal/tool/report"
)

func TestCheckTakesLibcufilesVerdict(t *testing.T) {
	if !cufile.Built {
		testkit.Lacks(t, testkit.GDSOp, "it is left out of this build")
	}
	env := append(realcufile.Env(t, realcufile.Options{Version: "1.17"}), "CC=nonesuch", cuda.LibraryEnv+"=/no/such/libcuda.so.1",
		"CUFILE_ALLOW_COMPAT_MODE=false", "CUFILE_FORCE_COMPAT_MODE=1")
	for text, refusal := range map[string]string{
		`{"profile": {"cufile_stats": 0,}}`:               "invalid json",
		`{"properties": {"max_direct_io_size_kb": "64"}}`: "type mismatch",
		`{"properties": {"max_direct_io_size_kb": 100}}`:  "multiple of 64K",
		"// gr\xfc\xdfe\n{}":                              "",
		`{"properties": {"use_pci_p2pdma": true}}}`:       "",
	} {
		cmd := exec.Command("penstock", "check", "--json")
		cmd.Env = append(env, "CUFILE_ENV_PATH_JSON="+probetest.Tree(t, "c.json="+text)+"/c.json")
		output, err := cmd.Output()
		var r report.Report
		if err != nil || json.Unmarshal(output, &r) != nil {
			t.Fatalf("%v: %s", err, output)
		}
		switch s := r.GPUDirect.Settings; {
		case s.Accepted == nil || *s.Accepted != (refusal == "") || !strings.Contains(s.Error, refusal):
			t.Errorf("%s: %s", text, output)
		case *s.Accepted && (s.Error != "" || !*s.AllowCompat || *s.ForceCompat || *s.P2PDMA != strings.Contains(text, "p2pdma")):
			t.Errorf("%s: %s", text, output)
		}
	}
}
