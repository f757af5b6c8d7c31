//go:build mage

package main

import (
	"example.com/ops/ops"
	//mage:import
	"github.com/penstock-go/penstock/builder/targets"
)

func init() { targets.Configure(targets.Project{Ops: ops.All, Package: ".", Output: "bin/sums"}) }
