package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/pflag"

	"github.com/penstock-go/penstock/remote"
	"github.com/penstock-go/penstock/remote/s3"
)

var pullCommand = command{
	name:    "pull",
	summary: "Download a whole model, verified, into the Hugging Face cache or a folder",
	usage:   "ADDRESS [DIR] [--include PATTERN]... [--exclude PATTERN]... [--variant NAME] [--recheck] [--json]",
	example: "penstock pull hf://distilbert/distilgpt2\npenstock pull s3://bucket/models/llama /models/llama\n" +
		"penstock pull hf://owner/name-GGUF:Q4_K_M",
	setup: func(fs *pflag.FlagSet) runFunc {
		var o pullOptions
		fs.StringArrayVar(&o.choice.Include, "include", nil, "fetch the files that match `PATTERN`, such as '*.json', in place of the usual choice")
		fs.StringArrayVar(&o.choice.Exclude, "exclude", nil, "leave out the files that match `PATTERN`")
		fs.StringVar(&o.choice.Variant, "variant", "", "choose among a folder's weights by `NAME`, such as fp16 or Q4_K_M")
		fs.BoolVar(&o.choice.Recheck, "recheck", false, "hash the files that an earlier pull has verified too, and fetch any that are damaged")
		fs.BoolVar(&o.json, "json", false, "print the report as JSON")
		return o.run
	},
}

type pullOptions struct {
	choice remote.PullOptions
	json   bool
}

// A pullReport is what pull prints. Its JSON fields are a promise to scripts.
type pullReport struct {
	Schema  int          `json:"schema"`
	Path    string       `json:"path"`
	Commit  string       `json:"commit,omitempty"`
	speed                // of what was fetched
	Files   []pulledFile `json:"files"`
	Skipped []string     `json:"skipped,omitempty"`
}

type pulledFile struct {
	Name     string `json:"name"`
	Bytes    int64  `json:"bytes"`
	Verified bool   `json:"verified"`
}

// hubName matches a repository as other tools write it. For pull it cannot be a path.
var hubName = regexp.MustCompile(`^((hf|huggingface)\.co/)?\w[\w.-]*/\w[\w.-]*([:@][^/]+)*$`)

func (o *pullOptions) run(ctx context.Context, env *environment, args []string) error {
	if len(args) == 0 {
		return usageErrorf("name a model to pull, such as hf://owner/name")
	}
	address, dir := strings.TrimSpace(args[0]), ""
	if hubName.MatchString(address) && strings.Contains(address, ".co/") {
		address = "hf://" + address
	}
	if len(args) > 1 {
		dir = args[1]
	}
	switch {
	case hubName.MatchString(address):
		return usageErrorf("%s is no address. For the model of that name on the Hugging Face Hub, write hf://%[1]s", address)
	case !isAddress(address):
		return usageErrorf("%s is no address: one begins with hf://, s3://, https:// or http://", shown(address))
	case strings.ContainsAny(dir, "*?"):
		return usageErrorf("%s looks like a pattern, and not a folder. Put --include or --exclude before each pattern", shown(dir))
	case isAddress(dir) || len(args) > 1 && dir == "":
		return usageErrorf("the folder to pull into has to be a local one, and is %q", shown(dir))
	}
	if err := refuseArguments(args[min(len(args), 2):]); err != nil {
		return err
	}
	began := time.Now()
	pulled, err := o.pull(ctx, env, address, dir)
	if err != nil {
		return err
	}
	r := pullReport{Schema: 1, Path: pulled.Dir, Commit: pulled.Commit, speed: speedOf(pulled.FetchedBytes, time.Since(began)), Skipped: pulled.Skipped}
	for _, file := range pulled.Files {
		r.Files = append(r.Files, pulledFile(file))
	}
	if o.json {
		return writeJSON(env.stdout, r)
	}
	return writeText(env.stdout, r.text())
}

func (o *pullOptions) pull(ctx context.Context, env *environment, address, dir string) (*remote.Pulled, error) {
	progress := pullProgress{w: env.stderr, told: time.Now()}
	defer progress.end()
	opts := o.choice
	opts.Logger, opts.OnProgress = slog.New(warnings{env}), progress.set
	if !strings.HasPrefix(strings.ToLower(address), "s3:") {
		return remote.Pull(ctx, address, dir, &opts)
	}
	fsys, name, err := s3.Open(ctx, address, &s3.Options{Logger: opts.Logger})
	if err != nil {
		return nil, err
	}
	defer func() { _ = fsys.Close() }() // it only drops connections
	return remote.PullFS(ctx, fsys, name, dir, &opts)
}

// pullProgress draws a bar on a terminal. Anywhere else, such as in a container's log, it prints a line now and then.
type pullProgress struct {
	w     io.Writer
	done  atomic.Int64
	erase func()
	told  time.Time
}

func (p *pullProgress) Progress() int64 { return p.done.Load() }

func (p *pullProgress) set(done, total int64) {
	if p.done.Store(done); p.erase == nil {
		var m meter
		m.watch(p)
		p.erase = m.show(p.w, total)
	}
	if time.Since(p.told) >= 5*time.Second && !canRedraw(p.w) {
		p.told = time.Now()
		fmt.Fprintf(p.w, "penstock: pulled %s of %s (%d%%)\n", formatBytes(done), formatBytes(total), 100*done/max(total, 1))
	}
}

func (p *pullProgress) end() {
	if p.erase != nil {
		p.erase()
	}
}

func (r *pullReport) text() string {
	var bytes int64
	var unverified int
	for _, file := range r.Files {
		if bytes += file.Bytes; !file.Verified {
			unverified++
		}
	}
	text := fmt.Sprintf("Pulled %s, %s, to %s\n", english.Plural(len(r.Files), "file", ""), formatBytes(bytes), printable(r.Path))
	if r.Bytes > 0 {
		text += fmt.Sprintf("Fetched %s\n", r.speed)
	} else {
		text += "Nothing had to be fetched.\n"
	}
	if unverified > 0 {
		text += fmt.Sprintf("The source states no hash for %s, so only sizes and versions were checked.\n", english.Plural(unverified, "file", ""))
	} else {
		text += "Every file has the hash that the source states.\n"
	}
	if len(r.Skipped) > 0 {
		text += fmt.Sprintf("Skipped %s, such as %s. --json lists them all.\n", english.Plural(len(r.Skipped), "file", ""), printable(r.Skipped[len(r.Skipped)-1]))
	}
	return text
}
