//go:build !mage

// Sums prints the checksum of its standard input with each op that was built into it. `sums check` reports on the ops.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"example.com/ops/ops"
	"github.com/penstock-go/penstock/builder/check"
)

// Each op's file adds itself.
var (
	sums   = map[string]func([]byte) uint32{}
	trials = map[string]check.Trial{}
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "check" {
		if err := check.Run(context.Background(), os.Stdout, os.Args[2:], ops.All, trials); err != nil {
			log.Fatal(err)
		}
		return
	}
	data, err := io.ReadAll(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	for _, op := range ops.All {
		if sum, built := sums[op.Name]; built {
			fmt.Printf("%s: %08x\n", op.Name, sum(data))
		} else {
			fmt.Printf("%s: not built\n", op.Name)
		}
	}
}
