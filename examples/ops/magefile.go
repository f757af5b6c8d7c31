//go:build mage

// The build of sums: `go tool mage build` compiles the ops that this machine supports.
package main

import (
	"example.com/ops/ops"
	//mage:import
	"github.com/penstock-go/penstock/builder/targets"
)

func init() { targets.Configure(targets.Project{Ops: ops.All, Package: ".", Output: "bin/sums"}) }
