package check_test

import (
	"context"
	"errors"
	"hash/crc32"
	"log"
	"os"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/builder/check"
)

func ExampleRun() {
	ops := []*builder.Op{{Name: "crc", TagOff: "nocrc"}}
	trials := map[string]check.Trial{"crc": func(context.Context) error {
		if crc32.ChecksumIEEE([]byte("123456789")) != 0xcbf43926 {
			return errors.New("the sum is wrong")
		}
		return nil
	}}
	if len(os.Args) > 1 && os.Args[1] == "check" {
		if err := check.Run(context.Background(), os.Stdout, os.Args[2:], ops, trials); err != nil {
			log.Fatal(err)
		}
	}
}
