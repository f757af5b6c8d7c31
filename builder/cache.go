package builder

import (
	"context"
	"fmt"
	"time"

	"github.com/penstock-go/penstock/builder/internal/native"
	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/probe"
)

// A Cache is the folder in which compiled [Sources] are kept.
//
// After each compile, the outputs that went unused for longest are removed until the rest fit the limit. One that was
// used in the last hour stays, since a build or a program may be about to open it.
type Cache struct {
	Dir        string         `json:"dir"`         // PENSTOCK_CACHE_DIR, or penstock/ops in the user's cache folder
	LimitBytes int64          `json:"limit_bytes"` // PENSTOCK_CACHE_LIMIT_MIB, or 2 GiB
	Outputs    []CachedOutput `json:"outputs"`     // the last used first
}

// A CachedOutput is one archive or shared library.
type CachedOutput struct {
	Op       string    `json:"op"`
	Path     string    `json:"path"`
	Bytes    int64     `json:"bytes"`
	LastUsed time.Time `json:"last_used"`
}

// ReadCache lists the cache. One that does not exist yet is empty.
func ReadCache(host probe.Host) (Cache, error) {
	found, err := native.FindCache(host)
	if err != nil {
		return Cache{}, err
	}
	outputs, err := found.Outputs()
	if err != nil {
		return Cache{}, fmt.Errorf("list the cache: %w", err)
	}
	cache := Cache{Dir: found.Dir, LimitBytes: found.LimitBytes, Outputs: []CachedOutput{}}
	for _, output := range outputs {
		cache.Outputs = append(cache.Outputs, CachedOutput(output))
	}
	return cache, nil
}

// ClearCache waits for the compiles that are running, then empties the cache. Other files in its folder stay. Libraries
// that are loaded go on working, but a [Plan] with sources has to be detected again.
func ClearCache(ctx context.Context, host probe.Host) error {
	if ctx == nil {
		return fmt.Errorf("clear the cache: %w", nilctx.Err)
	}
	cache, err := native.FindCache(host)
	if err != nil {
		return err
	}
	if err := cache.Clear(ctx); err != nil {
		return fmt.Errorf("clear the cache: %w", err)
	}
	return nil
}
