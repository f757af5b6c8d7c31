package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds/checkpoint"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/torchfile"
)

func TestInspectAndVerifyListARunsSteps(t *testing.T) {
	dir := t.TempDir()
	h, err := aio.New(aio.Config{})
	testkit.Check(t, err)
	defer func() { testkit.Check(t, h.Close()) }()
	saving, err := checkpoint.Open(t.Context(), dir, checkpoint.Config{World: 1})
	testkit.Check(t, err)
	var piece checkpoint.Piece
	piece.Info, piece.Host = weights.Info{Name: "w", DType: weights.U8, Shape: []int64{4}}, []byte("abcd")
	for _, step := range []int64{1, 2, 9, 3} {
		testkit.Check(t, checkpoint.Save(t.Context(), h, saving, step, []checkpoint.Piece{piece}, nil))
	}
	testkit.Check(t, saving.Close())
	shard := func(step string) string {
		return filepath.Join(dir, "step-0000000"+step, "shard-00001-model-00001-of-00001.safetensors")
	}
	testkit.Check(t, os.Remove(shard("3")))
	content, err := os.ReadFile(shard("1"))
	testkit.Check(t, err)
	content[len(content)-1] ^= 1
	testkit.Check(t, os.WriteFile(shard("1"), content, 0o644))
	loose := t.TempDir()
	testkit.Check(t, os.CopyFS(loose, os.DirFS(dir)))
	testkit.Check(t, os.WriteFile(filepath.Join(loose, "best.pt"), torchfile.Save(torchfile.Bytes(0, 1), []byte{1}), 0o644))

	for _, c := range []struct {
		command string
		status  exitStatus
		want    string
	}{
		{"inspect", exitOK, `\n3 .*damaged: .*\n2 +1 +1 +4 B +latest, complete\n1 .* complete\n9 .* abandoned, complete\n$`},
		{"verify", exitFailure, `\n2 .*latest, verified\n1 .*damaged, in tensor "w"\n9 .*verified\n.*has 2 damaged steps\n$`},
		{"warm", exitFailure, `is a run's folder of checkpoints. Name one of its steps`},
	} {
		for _, folder := range []string{dir, loose} {
			if folder == loose && c.command == "warm" { // which takes the model that lies there
				continue
			}
			var out strings.Builder
			status := run(t.Context(), &environment{stdout: &out, stderr: &out}, []string{c.command, folder})
			if status != c.status || !regexp.MustCompile(c.want).MatchString(out.String()) {
				t.Errorf("%s ended with %d, and printed:\n%s", c.command, status, &out)
			}
		}
	}
}
