package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/penstock-go/penstock/aio"
)

// sizeStep lets every thread of a peer have an equal share of whole pages.
const sizeStep = 8 << 20

type options struct {
	dir, jsonPath, profile string
	device                 int
	size, diskSize         int64
	rounds, diskRounds     int
	groups                 []group
	shrink                 int64
	tmpfs, baseline        string
	keep                   bool
	skip                   *regexp.Regexp
	noPeers                bool
	sweep                  []aio.Config

	render []string
	page   string
}

func parseOptions(args []string) (opts options, err error) {
	fs := flag.NewFlagSet("perf", flag.ExitOnError)
	fs.StringVar(&opts.dir, "dir", os.TempDir(), "a folder on the disk to measure")
	fs.StringVar(&opts.jsonPath, "json", "", "write the results to this `file`, after each group")
	fs.StringVar(&opts.profile, "cpuprofile", "", "write a CPU profile, labelled by group and row, to this `file`")
	fs.IntVar(&opts.device, "device", 0, "the GPU")
	fs.IntVar(&opts.rounds, "rounds", 5, "timed runs of each quick row")
	fs.IntVar(&opts.diskRounds, "disk-rounds", 3, "timed runs of each row that uses the disk or is slow")
	fs.BoolVar(&opts.noPeers, "no-peers", false, "leave out the rows of other libraries and programs")
	fs.StringVar(&opts.tmpfs, "tmpfs", "/dev/shm", "a folder in memory, with room for a copy of a model")
	fs.StringVar(&opts.baseline, "baseline", "", "add rows for an earlier Penstock, from the `binary` of its ci/perf")
	fs.BoolVar(&opts.keep, "keep", false, "leave the models in -dir, and use those that are there")
	fs.Int64Var(&opts.shrink, "shrink", 1, "divide each dimension of the models' tensors by this")
	fs.Func("skip", "leave out the rows whose names match this `regexp`", func(s string) (err error) {
		opts.skip, err = regexp.Compile(s)
		return err
	})
	fs.StringVar(&opts.page, "page", "docs/performance.md", "the `file` whose marked section -render replaces")
	size := fs.String("size", "4GiB", "the size of the cached file")
	diskSize := fs.String("disk-size", "1GiB", "the size of the uncached file, of which the host rows move half")
	names := fs.String("groups", "*", "the groups to run, by name or by a pattern such as dense-*, out of "+strings.Join(groupNames(), ","))
	sweep := fs.Bool("sweep", false, "add a cached row for each pair of -blocks and -parallelism")
	blocks := fs.String("blocks", "1MiB,2MiB,4MiB", "values of IO.BlockSize for -sweep")
	parallelism := fs.String("parallelism", "8,12,16", "values of IO.Parallelism for -sweep")
	render := fs.String("render", "", "measure nothing, and make the tables and chart from these JSON `files`, "+
		"separated by commas; a later group replaces an earlier one")
	if err := fs.Parse(args); err != nil {
		return opts, err
	}
	if *render != "" {
		opts.render = strings.Split(*render, ",")
	}
	if fs.NArg() > 0 {
		return opts, fmt.Errorf("unexpected argument %q. Separate the items of a list with commas", fs.Arg(0))
	}
	if opts.rounds < 1 || opts.diskRounds < 1 || opts.shrink < 1 {
		return opts, errors.New("-rounds, -disk-rounds and -shrink must be at least 1")
	}
	if opts.size, err = parseSize(*size); err != nil {
		return opts, err
	}
	if opts.diskSize, err = parseSize(*diskSize); err != nil {
		return opts, err
	}
	if opts.groups, err = selectGroups(*names); err != nil || !*sweep {
		return opts, err
	}
	opts.sweep, err = parseSweep(*blocks, *parallelism)
	return opts, err
}

func parseCount(s string) (int64, error) {
	n, err := humanize.ParseBytes(s)
	if err != nil || int64(n) <= 0 {
		return 0, fmt.Errorf("%q is not a positive number or size, such as 16 or 4GiB", s)
	}
	return int64(n), nil
}

func parseSize(s string) (int64, error) {
	n, err := parseCount(s)
	if err == nil && n%sizeStep != 0 {
		err = fmt.Errorf("the size %s is not a multiple of %s", s, sizeText(sizeStep))
	}
	return n, err
}

func parseSweep(blocks, parallelisms string) (configs []aio.Config, err error) {
	for block := range strings.SplitSeq(blocks, ",") {
		for parallelism := range strings.SplitSeq(parallelisms, ",") {
			blockBytes, blockErr := parseCount(block)
			workers, workersErr := parseCount(parallelism)
			if err := errors.Join(blockErr, workersErr); err != nil {
				return nil, err
			}
			configs = append(configs, aio.Config{BlockSize: int(blockBytes), Parallelism: int(workers)})
		}
	}
	return configs, nil
}

// selectGroups keeps the order of allGroups, whatever that of the list.
func selectGroups(list string) ([]group, error) {
	wanted := map[string]bool{}
	for pattern := range strings.SplitSeq(cmp.Or(list, "*"), ",") {
		var found bool
		for _, name := range groupNames() {
			if match, _ := path.Match(pattern, name); match {
				wanted[name], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("no group is named %q. Choose from %s", pattern, strings.Join(groupNames(), ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(allGroups), func(g group) bool { return !wanted[g.name] }), nil
}
