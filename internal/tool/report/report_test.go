//go:build linux

package report

import (
	"encoding/json"
	"errors"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/testkit/probetest"
	"github.com/penstock-go/penstock/internal/tool/machine"
	"github.com/penstock-go/penstock/probe"
)

// binary behaves as each op's name says.
const binary = `binary=#!/bin/sh
say() { echo "` + marker + `{$1}"; }
[ "$2" = absent ] && { say '"Done":true'; exit; }
say '"Built":true'
echo litter >cufile.log
case $2 in
works) echo chatter; say '"Built":true,"Usable":true,"Done":true';;
fails) say '"Built":true,"Done":true,"Reason":"no udev","Remedy":"Mount it."';;
aborts) echo assertion failed >&2; kill -ABRT $$;;
late) say '"Built":true,"Usable":true,"Done":true'; kill -SEGV $$;;
hangs) exec sleep 60;;
esac`

func TestAsk(t *testing.T) {
	want := map[string]struct{ row, reason string }{
		"works":  {"yes +yes +yes", "^$"},
		"absent": {"yes +no +no", "not built"},
		"fails":  {"yes +yes +no", "^no udev$"},
		"aborts": {"yes +yes +no", "crashed.*abort.*assertion failed"},
		"late":   {"yes +yes +no", "crashed.*segmentation"},
		"hangs":  {"yes +yes +no", "hung"},
	}
	var ops []*builder.Op
	for name := range want {
		ops = append(ops, &builder.Op{Name: name})
	}
	path, scratch := probetest.Tree(t, binary)+"/binary", t.TempDir()
	t.Chdir(scratch)
	t.Setenv("TMPDIR", scratch)
	r := gather(t, Subject{Host: probe.Host{Env: probetest.Env(t)}, Ops: ops, Binary: path, Deadline: 3 * time.Second}, Options{})
	text := r.Text(Style{})
	for _, op := range r.Ops {
		w := want[op.Name]
		if !regexp.MustCompile(op.Name+" +"+w.row).MatchString(text) || !regexp.MustCompile(w.reason).MatchString(op.Reason) ||
			(op.Reason == "") != (op.Remedy == "") || !strings.Contains(text, op.Reason) {
			t.Errorf("%s: want %+v in\n%s", op.Name, w, text)
		}
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestWholeReportWithNothingToGoOn(t *testing.T) {
	host := probe.Host{Root: t.TempDir(), Env: []string{"CUDA_HOME=/wrong", "DS_BUILD_GDS=1"}}
	r := gather(t, Subject{Host: host, Ops: builder.Ops(), Building: true, Binary: host.Root + "/missing"}, Options{})
	for _, name := range []string{"nvidia-fs", "iommu", "gds-direct", "memlock", "aio-max-nr", "io_uring", "shm"} {
		if f := r.finding(name); f.Status != Unknown {
			t.Errorf("a guess: %+v", f)
		}
	}
	if r.unmet([]string{"cuda"}) == nil || r.unmet([]string{directName}) == nil {
		t.Error("unknown passed for usable")
	}
	for _, want := range []string{"/wrong (CUDA_HOME) does not exist", "no C compiler", "A build would fail: DS_BUILD_GDS=1", "could not be asked"} {
		if !strings.Contains(r.Text(Style{}), want) {
			t.Errorf("want %q in\n%s", want, r.Text(Style{}))
		}
	}
	text, err := r.JSON()
	var got struct {
		Schema   int
		CUDAHome map[string]json.RawMessage `json:"cuda_home"`
		Ops      []map[string]json.RawMessage
	}
	if err := errors.Join(err, json.Unmarshal([]byte(text), &got)); err != nil {
		t.Fatal(err)
	}
	if got.Schema != 1 || len(got.Ops) != 4 || got.CUDAHome["path"] == nil || got.CUDAHome["source"] == nil {
		t.Fatal(text)
	}
	for _, op := range got.Ops {
		if string(op["compatible"])+string(op["built"])+string(op["usable"]) != "falsenullnull" || len(op["reason"]) < 3 || len(op["remedy"]) < 3 {
			t.Errorf("%s", op)
		}
	}
}

func TestTheReportOfAFinishedBinaryIsAboutRunningIt(t *testing.T) {
	root := probetest.Tree(t, "etc/os-release=ID=debian", "usr/lib64/libcuda.so.1")
	opened := &probe.Find{Path: "/recorded/libcufile.so.0"}
	for _, c := range []struct {
		setting   string
		answer    Answer
		want, not string
	}{
		{"", Answer{Library: opened}, `libcufile +/recorded/libcufile.so.0 \(opened by the binary\)`, `(?m)^(gds|cuda|async_io):`},
		{"", Answer{Reason: "none", Lacks: machine.CuFile}, "(?s)-> Install libcufile with `apt install.*libcuda +/.*libcufile +not found", "CUDA_HOME"},
		{"CUDA_HOME=/wrong", Answer{Reason: "none", Lacks: machine.CuFile}, "-> Correct or unset CUDA_HOME", "Install libcufile"},
	} {
		s := Subject{Host: probe.Host{Root: root, Env: []string{c.setting, "DS_BUILD_GDS=1"}}, Ops: builder.Ops(), Binary: answering(t, c.answer)}
		text := gather(t, s, Options{}).Text(Style{})
		if !regexp.MustCompile(c.want).MatchString(text) || regexp.MustCompile(c.not+"|build-essential|A build would fail").MatchString(text) {
			t.Errorf("want %q and not %q in\n%s", c.want, c.not, text)
		}
	}
}

func TestTheRemedyForAMissingOpFitsHowTheBinaryWasBuilt(t *testing.T) {
	for want, origin := range map[string]Origin{
		"go tool mage build.* DS_SKIP_CUDA_CHECK=1": {Tags: []string{"nocuda", StampPrefix + "0"}, Cgo: true},
		"^Build it again without the tag nocuda.$":  {Tags: []string{"nocuda"}, Cgo: true},
		"^Build it again with CGO_ENABLED=1":        {},
	} {
		if got := origin.remedy(&builder.CUDA); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("%+v: got %q, want %q", origin, got, want)
		}
	}
}

func TestExplain(t *testing.T) {
	for message, want := range map[string]Answer{
		"read a.bin: refused. Mount it": {Reason: "read a.bin: refused", Remedy: "Mount it."},
		"refused\nnot closed":           {Reason: "refused; not closed", Remedy: "Default."},
		"refused. Wait.\nnot closed":    {Reason: "refused; not closed", Remedy: "Wait."},
	} {
		got := Answer{Usable: true, Detail: "worked"}
		if got.Explain(errors.New(message), "Default."); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}
