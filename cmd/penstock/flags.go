package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/dsconfig"
)

// deepSpeedNames are what ds_io and ds_nvme_tune call our flags, so that their command lines work unchanged.
var deepSpeedNames = map[string]string{"folder": "dir", "nvme-dir": "dir", "io-size": "size", "gds": "use-gds"}

// normalizeFlag also lets underscores stand for hyphens, as DeepSpeed spells them.
func normalizeFlag(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	name = strings.ReplaceAll(name, "_", "-")
	return pflag.NormalizedName(cmp.Or(deepSpeedNames[name], name))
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

// A listFlag may be repeated, and also takes the arguments that follow it, as in "--dir /a /b".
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

// An engineFlag also takes ds_io's default engine, which scripts spell out.
type engineFlag struct{ aio.Engine }

func (e *engineFlag) UnmarshalText(text []byte) error {
	if string(text) == "aio_handle" {
		text = []byte("auto")
	}
	return e.Engine.UnmarshalText(text)
}

// settingsFlags give a handle its settings: those of a file, and over them the flags that were given.
type settingsFlags struct {
	fs     *pflag.FlagSet
	file   string
	engine engineFlag
	cache  aio.CacheMode
}

func (s *settingsFlags) declare(fs *pflag.FlagSet) {
	s.fs = fs
	fs.TextVar(&s.engine, "engine", engineFlag{}, "the `engine`: auto, threads, kernel-aio or io_uring")
	fs.TextVar(&s.cache, "cache", aio.CacheAuto, "how to use the page cache, a `mode`: auto, direct or buffered")
	fs.StringVar(&s.file, "config", "", "take settings from this `file`: what tune or bench --json printed, or a ds_config.json")
}

func (s *settingsFlags) read(env *environment) (block dsconfig.Block, err error) {
	if s.fs.Changed("config") {
		data, err := readSettings(s.file)
		if err != nil {
			return block, fmt.Errorf("--config: %w", err)
		}
		var found bool
		if block, found, err = dsconfig.Parse(data); err != nil {
			return block, fmt.Errorf("%s: %w", s.file, err)
		}
		if !found {
			fmt.Fprintf(env.stderr, "penstock: %s has no \"aio\" block, so the defaults apply\n", printable(s.file))
		}
	}
	if s.fs.Changed("engine") {
		block.IO.Engine = s.engine.Engine
	}
	if s.fs.Changed("cache") {
		block.IO.Cache = s.cache
	}
	return block, nil
}
