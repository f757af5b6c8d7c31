// Package targets has ready-made mage targets for a program with ops: build, check, test and env. A magefile imports
// them, and describes its program with [Configure]:
//
//	//go:build mage
//
//	package main
//
//	import (
//		"example.com/sums/ops"
//		//mage:import
//		"github.com/penstock-go/penstock/builder/targets"
//	)
//
//	func init() { targets.Configure(targets.Project{Ops: ops.All, Package: ".", Output: "bin/sums"}) }
//
// The targets run in the root of the module, and need no cgo.
package targets
