package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/tool/model"
)

var warmCommand = command{
	name:    "warm",
	summary: "Read a local model into the page cache, so that the next load is fast. It needs no GPU",
	usage:   "PATH|ADDRESS [--variant NAME] [--json]",
	example: "penstock warm /models/llama\npenstock warm hf://owner/model",
	setup: func(fs *pflag.FlagSet) runFunc {
		var o warmOptions
		o.input.declare(fs)
		fs.BoolVar(&o.json, "json", false, "print the report as JSON")
		return o.run
	},
}

type warmOptions struct {
	input inputFlags
	json  bool
}

// A warmReport is what warm prints. Its JSON fields are a promise to scripts.
type warmReport struct {
	Schema int    `json:"schema"`
	Path   string `json:"path"`
	speed
	Cache *cacheShare `json:"page_cache,omitempty"`
}

// A cacheShare is how much of a model's local files is in the page cache.
type cacheShare struct {
	Cached int64 `json:"cached_bytes"`
	Total  int64 `json:"file_bytes"`
}

// cacheOf returns nil for a model on a server, and where the kernel will not say.
func cacheOf(src *weights.Source) *cacheShare {
	if cached, total := src.CachedBytes(); total > 0 && cached >= 0 {
		return &cacheShare{cached, total}
	}
	return nil
}

func (c *cacheShare) String() string {
	return fmt.Sprintf("%d%% is in the page cache: %s of %s", c.Cached*100/c.Total, formatBytes(c.Cached), formatBytes(c.Total))
}

func (o *warmOptions) run(ctx context.Context, env *environment, args []string) (err error) {
	if len(args) == 0 {
		return usageErrorf("name a model or a checkpoint")
	}
	if err := refuseArguments(args[1:]); err != nil {
		return err
	}
	in, err := o.input.open(ctx, env, args[0])
	if err != nil {
		return err
	}
	src, contents, err := env.openModel(ctx, in)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, src.Close()) }()
	_, size := src.CachedBytes()
	switch room := hostmem.CacheRoom(os.DirFS("/")); {
	case size == 0:
		return fmt.Errorf("%s is not on this machine's disks. Download it first, with 'penstock pull'", in.address)
	case size > room:
		return fmt.Errorf("%s has %s, and the page cache has room for %s. In a container, raise its memory limit", in.address, formatBytes(size), formatBytes(room))
	}
	h, err := aio.New(aio.Config{Cache: aio.CacheBuffered})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.Close()) }()
	total := bytesOf(contents.Tensors)
	elapsed, err := whileShowing(env, total, func(onProgress func(done, total int64)) error {
		for _, err := range model.Stream(ctx, src, h, model.Whole(contents.Tensors), weights.LoadOptions{OnProgress: onProgress}) {
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return in.explain(err)
	}
	r := warmReport{Schema: 1, Path: in.address, speed: speedOf(total, elapsed), Cache: cacheOf(src)}
	if o.json {
		return writeJSON(env.stdout, r)
	}
	text := fmt.Sprintf("Read %s: %s\n", printable(r.Path), r.speed)
	if r.Cache != nil {
		text += fmt.Sprintln(r.Cache)
	}
	return writeText(env.stdout, text)
}
