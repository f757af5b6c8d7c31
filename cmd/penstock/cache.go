package main

import (
	"context"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/probe"
)

var cacheCommand = command{
	name:    "cache",
	summary: "List or clear the cache of compiled C, C++ and CUDA ops",
	usage:   "[--clear] [--json]",
	example: "penstock cache\npenstock cache --clear",
	setup: func(fs *pflag.FlagSet) runFunc {
		var o cacheOptions
		fs.BoolVar(&o.clear, "clear", false, "remove every compiled op first; waits for compiles that are running")
		fs.BoolVar(&o.json, "json", false, "print the list as JSON")
		return o.run
	},
}

type cacheOptions struct{ clear, json bool }

// A cacheReport is what cache prints. Its JSON fields are a promise to scripts.
type cacheReport struct {
	Schema int `json:"schema"`
	builder.Cache
}

func (o *cacheOptions) run(ctx context.Context, env *environment, args []string) error {
	if err := refuseArguments(args); err != nil {
		return err
	}
	if o.clear {
		if err := builder.ClearCache(ctx, probe.Host{}); err != nil {
			return err
		}
	}
	cache, err := builder.ReadCache(probe.Host{})
	if err != nil {
		return err
	}
	if o.json {
		return writeJSON(env.stdout, cacheReport{1, cache})
	}
	return writeText(env.stdout, describeCache(cache))
}

func describeCache(cache builder.Cache) string {
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	if len(cache.Outputs) > 0 {
		fmt.Fprintln(table, "op\tsize\tlast used\tfile")
	}
	var total int64
	for _, output := range cache.Outputs {
		total += output.Bytes
		file := strings.TrimPrefix(output.Path, cache.Dir+"/")
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", output.Op, formatBytes(output.Bytes), output.LastUsed.Format(time.DateTime), printable(file))
	}
	_ = table.Flush() // a strings.Builder takes everything
	fmt.Fprintf(&b, "%s holds %s, of a limit of %s.\n", printable(cache.Dir), formatBytes(total), formatBytes(cache.LimitBytes))
	return b.String()
}
