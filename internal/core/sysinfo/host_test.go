package sysinfo

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type table = map[string]string

func fixture(t *testing.T, files, env table) Host {
	t.Helper()
	h := Host{Root: t.TempDir(), Getenv: func(name string) string { return env[name] }}
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(h.Path(name)), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(h.Path(name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return h
}

func expect(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestDMASupport(t *testing.T) {
	const (
		etc = "/etc/cufile.json"
		on  = "{ // why\n \"logging\": {\"dir\": \"a//b\"}, \"properties\": { /* so */ \"use_pci_p2pdma\" : true } } // end"
		off = "{\"properties\": {\n// \"use_pci_p2pdma\": true,\n\"use_pci_p2pdma\": false}}"
	)
	for name, c := range map[string]struct {
		files, env table
		want       string
	}{
		"bare":             {want: "modprobe nvidia_fs"},
		"nvidia-fs":        {files: table{"/proc/driver/nvidia-fs/version": "2.25"}},
		"nvidia-fs in sys": {files: table{"/sys/module/nvidia_fs/initstate": "live"}},
		"file on":          {files: table{etc: on}},
		"only for nvme":    {files: table{etc: `{"block": {"nvme": {"use_pci_p2pdma": true}}}`}, want: "off in " + etc},
		"latin-1 comment":  {files: table{etc: "// caf\xe9\n" + off}, want: "off in " + etc},
		"extra brace":      {files: table{etc: on + "\n}"}},
		"variable TRUE":    {env: table{p2pdmaVariable: "TRUE"}},
		"variable 1":       {env: table{p2pdmaVariable: "1"}, want: "there is no " + etc},
		"variable 0":       {files: table{etc: on}, env: table{p2pdmaVariable: "0"}},
		"on in a comment":  {files: table{etc: off}, want: "off in " + etc},
		"broken file":      {files: table{etc: "{"}, want: "cannot be read"},
		"variable on":      {files: table{etc: off}, env: table{p2pdmaVariable: "true"}},
		"variable off":     {files: table{etc: on}, env: table{p2pdmaVariable: "false"}, want: p2pdmaVariable},
		"named file":       {files: table{etc: off, "/my.json": on}, env: table{configVariable: "/my.json"}},
		"named is silent":  {files: table{etc: on, "/my.json": "{}"}, env: table{configVariable: "/my.json"}},
		"named says off":   {files: table{etc: on, "/my.json": off}, env: table{configVariable: "/my.json"}, want: "off in /my.json"},
		"named is missing": {files: table{etc: on}, env: table{configVariable: "/my.json"}},
	} {
		t.Run(name, func(t *testing.T) { expect(t, fixture(t, c.files, c.env).DMASupport(), c.want) })
	}
}

func TestUdevRecord(t *testing.T) {
	h := fixture(t, table{"/run/udev/data/b259:1": "", "/sys/dev/block/other": ""}, nil)
	if err := os.Symlink("../../devices/virtio1/block/vda", h.Path("/sys/dev/block/254:0")); err != nil {
		t.Fatal(err)
	}
	expect(t, h.UdevRecord(259, 1), "")
	expect(t, h.UdevRecord(0, 31), "")
	expect(t, h.UdevRecord(254, 0), "no record of vda. In a container")
	expect(t, h.UdevRecord(8, 0), "block device 8:0")
}
