//go:build linux

package main

import (
	"os"
	"sync"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit/probetest"
)

const magefile = `magefile.go=//go:build mage

package main

import "os"

func Mark(name string) error { return os.WriteFile(name, nil, 0o600) }
`

func TestEightAtOnce(t *testing.T) {
	t.Chdir(probetest.Tree(t, "go.mod=module example.com/m\ngo 1.26", magefile))
	t.Setenv("MAGEFILE_CACHE", t.TempDir())
	var wg sync.WaitGroup
	for _, name := range []string{"a", "b", "c", "d", "e", "f", "g", "h"} {
		wg.Go(func() {
			status := run([]string{"mark", name})
			if _, err := os.Stat(name); status != 0 || err != nil {
				t.Errorf("status %d: %v", status, err)
			}
		})
	}
	wg.Wait()
	if run([]string{"mark", "no/such/folder"}) == 0 {
		t.Error("a failed target gave status 0")
	}
}
