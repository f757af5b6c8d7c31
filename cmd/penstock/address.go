package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/penstock-go/penstock/internal/base/redact"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/remote"
	"github.com/penstock-go/penstock/remote/s3"
)

func isAddress(name string) bool { return storage.SchemeOf(name) != "" }

// shown returns an argument as messages and reports may have it: without a signature or a password.
func shown(name string) string {
	if isAddress(name) {
		return redact.Address(name)
	}
	return name
}

// openAddress returns a file system that stays open until the command ends.
func (env *environment) openAddress(ctx context.Context, address string, fillCache bool) (fsys storage.Remote, name string, err error) {
	logger := slog.New(warnings{env})
	switch storage.SchemeOf(address) {
	case "s3":
		fsys, name, err = s3.Open(ctx, address, &s3.Options{Logger: logger})
	case "http", "https", "hf":
		fsys, name, err = remote.Open(ctx, address, &remote.Options{Logger: logger, FillCache: fillCache})
	default:
		err = usageErrorf("%s: an address begins with http://, https://, s3:// or hf://", shown(address))
	}
	if err != nil {
		return nil, "", err
	}
	env.remotes = append(env.remotes, fsys)
	return fsys, name, nil
}

// closeAddresses takes the outcome of the command. After a success, it first completes the cache, if that was asked for.
func (env *environment) closeAddresses(ctx context.Context, err error) error {
	for _, fsys := range env.remotes {
		if hub, ok := fsys.(*remote.FS); ok && err == nil {
			err = hub.CompleteCache(ctx)
		}
		if closeErr := fsys.Close(); closeErr != nil {
			err = errors.Join(err, closeErr)
		}
	}
	env.remotes = nil
	return err
}

// warnings is a [slog.Handler] that prints them as the command's own.
type warnings struct{ env *environment }

func (warnings) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }
func (w warnings) WithAttrs([]slog.Attr) slog.Handler             { return w }
func (w warnings) WithGroup(string) slog.Handler                  { return w }

func (w warnings) Handle(_ context.Context, r slog.Record) error {
	text := r.Message
	for a := range r.Attrs {
		text += fmt.Sprintf("; %s %s", a.Key, a.Value)
	}
	w.env.remark("warning", text)
	return nil
}
