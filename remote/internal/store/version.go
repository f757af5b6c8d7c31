package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// A validator is the header by which a server tells versions of an object apart. The zero validator is none.
type validator struct{ name, value string }

func validatorOf(h http.Header) validator {
	for _, name := range []string{"ETag", "Last-Modified"} {
		if value := h.Get(name); value != "" {
			return validator{name, value}
		}
	}
	return validator{}
}

// require makes a request conditional on the version. A weak ETag never matches, so it is only compared afterwards.
func (v validator) require(h http.Header) (conditional bool) {
	switch {
	case v.name == "Last-Modified":
		h.Set("If-Unmodified-Since", v.value)
	case strings.HasPrefix(v.value, `"`):
		h.Set("If-Match", v.value)
	default:
		return false
	}
	return true
}

func (v validator) compare(h http.Header) error {
	if now := h.Get(v.name); now != v.value {
		return Changed("its %s was '%s', and is now '%s'", v.name, Scrub(v.value, nil), Scrub(now, nil))
	}
	return nil
}

// tooFresh reports whether an answer's only validator is a date in the current second, which a change would not move.
func tooFresh(h http.Header) bool {
	modified, modifiedErr := http.ParseTime(h.Get("Last-Modified"))
	now, nowErr := http.ParseTime(h.Get("Date"))
	return h.Get("ETag") == "" && modifiedErr == nil && nowErr == nil && now.Sub(modified).Abs() < time.Second
}

// Is reports whether an answer has the validator of this version.
func (o *Object) Is(h http.Header) bool {
	return o.validator.name != "" && o.validator.compare(h) == nil
}

// Version names the object's content, for a download that is resumed later. It is empty if the server gives no way to tell.
func (o *Object) Version() string {
	switch {
	case o.immutable:
		return cmp.Or(o.digest.Hex, o.where)
	case o.validator == validator{}:
		return ""
	}
	return fmt.Sprint(o.where, " ", o.size, " ", o.validator.value, " ", o.digest.Hex)
}

// Confirm returns an error that matches [ErrChanged] if the server now has another version of the object. alone says that
// no other object has to be of the same version, so that the checks of each answer may have been enough.
func (o *Object) Confirm(ctx context.Context, alone, reread bool) error {
	if o.immutable || alone && o.sent == nil {
		return nil
	}
	now := &Object{client: o.client, where: o.where, get: o.get}
	err := o.client.Retry(ctx, o.where, 0, now.pin)
	common := min(len(o.first), len(now.first))
	switch r, refused := errors.AsType[*Refusal](err); {
	case refused && r.Status == http.StatusNotFound:
		err = Changed("it is gone: %v", r)
	case err != nil:
	case now.validator != o.validator:
		err = Changed("its %s was '%s', and is now '%s'", o.validator.name, Scrub(o.validator.value, nil), Scrub(now.validator.value, nil))
	case now.size != o.size || !bytes.Equal(o.first[:common], now.first[:common]):
		err = Changed("its size or its first bytes differ")
	case o.sent != nil && reread:
		o.client.Logger().WarnContext(ctx, "the server gives neither an ETag nor a Last-Modified, so the file is read twice to show that it has not changed", "address", o.where)
		return o.sent.readAgain(ctx, now)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", o.where, err)
	}
	return nil
}

// sentRanges has the CRC32 of each range that came from a server with no validator. Reading them a second time is the
// only way to learn that they are all of one version.
type sentRanges struct {
	mu     sync.Mutex
	ranges []sentRange
}

type sentRange struct {
	off, n int64
	sum    uint32
}

func (s *sentRanges) add(r sentRange) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ranges = append(s.ranges, r)
}

func (s *sentRanges) readAgain(ctx context.Context, o *Object) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for _, r := range s.ranges {
		group.Go(func() error {
			body, err := o.ReadRange(ctx, r.off, r.n)
			if err != nil {
				return err
			}
			sum := crc32.NewIEEE()
			if _, err = io.Copy(sum, body); err == nil && sum.Sum32() != r.sum {
				err = fmt.Errorf("%s: %w", o.where, Changed("the bytes at offset %d differ on a second reading", r.off))
			}
			return errors.Join(err, body.Close())
		})
	}
	err := group.Wait()
	if err == nil {
		s.ranges = nil
	}
	return err
}
