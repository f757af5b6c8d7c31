package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/internal/core/dsconfig"
)

// acceptHyphens lets --io-size stand for --io_size, which is how DeepSpeed spells it.
func acceptHyphens(fs *pflag.FlagSet) {
	fs.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "-", "_"))
	})
}

// A sizeFlag is a number of bytes, such as 400M.
type sizeFlag int64

func (s *sizeFlag) Set(text string) error {
	n, err := dsconfig.ParseSize(text)
	*s = sizeFlag(n)
	return err
}

func (s *sizeFlag) String() string {
	n, unit := int64(*s), ""
	for _, larger := range []string{"K", "M", "G"} {
		if n != 0 && n%1024 == 0 {
			n, unit = n/1024, larger
		}
	}
	return strconv.FormatInt(n, 10) + unit
}

func (*sizeFlag) Type() string { return "size" }

// A countFlag is a whole number from 1. Its zero value leaves the choice to the library.
type countFlag int

func (c *countFlag) Set(text string) error {
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil || n == 0 {
		return errors.New("want a whole number from 1")
	}
	*c = countFlag(n)
	return nil
}

func (c *countFlag) String() string { return strconv.Itoa(int(*c)) }

func (*countFlag) Type() string { return "N" }

// A listFlag may be repeated, and also takes the arguments that follow it, as in "--nvme_dir /a /b".
type listFlag struct {
	fs     *pflag.FlagSet
	values []string
	before []int // for each value, the number of arguments that came before it
}

func (l *listFlag) Set(text string) error {
	l.values, l.before = append(l.values, text), append(l.before, l.fs.NArg())
	return nil
}

func (l *listFlag) String() string { return strings.Join(l.values, " ") }

func (*listFlag) Type() string { return "list" }

// with returns the values and the arguments, in the order in which they were typed.
func (l *listFlag) with(args []string) (all []string, err error) {
	bounds := append(slices.Clone(l.before), len(args))
	for i, value := range l.values {
		all = append(append(all, value), args[bounds[i]:bounds[i+1]]...)
	}
	return all, refuseArguments(args[:bounds[0]])
}

// readSettings reads a file that may be a pipe, and gives up on one that is a model given by mistake.
func readSettings(name string) ([]byte, error) {
	const limit = 16 << 20
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if len(data) > limit {
		err = fmt.Errorf("%s has more than %s, so it is no file of settings", name, formatBytes(limit))
	}
	return data, errors.Join(err, f.Close())
}

// A configFlag is the value of --config.
type configFlag struct {
	name  string
	given bool
}

func (c *configFlag) Set(name string) error {
	*c = configFlag{name, true}
	return nil
}

func (c *configFlag) String() string { return c.name }

func (*configFlag) Type() string { return "file" }

func (c *configFlag) declare(fs *pflag.FlagSet) {
	fs.Var(c, "config", "take settings from the \"aio\" block in this `file`: what tune printed, or a ds_config.json")
}

func (c *configFlag) read(env *environment) (dsconfig.Block, error) {
	if !c.given {
		return dsconfig.Block{}, nil
	}
	data, err := readSettings(c.name)
	if err != nil {
		return dsconfig.Block{}, fmt.Errorf("--config: %w", err)
	}
	block, found, err := dsconfig.Parse(data)
	if err != nil {
		return block, fmt.Errorf("%s: %w", c.name, err)
	}
	if !found {
		fmt.Fprintf(env.stderr, "penstock: %s has no \"aio\" block, so the defaults apply\n", printable(c.name))
	}
	return block, nil
}
