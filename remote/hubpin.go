package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path"

	"github.com/penstock-go/penstock/internal/base/modelfile"
	"github.com/penstock-go/penstock/remote/internal/store"
)

// pin finds the commit. If the Hub fails or refuses, that is the one in the cache, as for huggingface_hub.
func (h *hubStore) pin(ctx context.Context) error {
	if h.settings.offline {
		h.away = store.Explained("HF_HUB_OFFLINE is set. Unset it to ask the Hub", fs.ErrNotExist)
	}
	if commitPattern.MatchString(h.repo.revision) {
		h.commit = h.repo.revision
		return nil
	}
	cached := h.cache.ref()
	guessed := cached == "" && h.repo.implied
	if guessed {
		cached = h.cache.onlySnapshot()
	}
	if h.away == nil {
		whole, retry := cached != "" && h.cache.at(cached).holdsModel(h.named), h.client.Retry
		if whole && !h.settings.patient {
			retry = h.client.RetryBriefly
		}
		err := h.askForCommit(ctx, retry)
		if err == nil && whole && h.commit != cached && !h.settings.patient {
			err = h.checkAccess(ctx)
		}
		r, refused := errors.AsType[*store.Refusal](err)
		if err == nil || ctx.Err() != nil || refused && r.Code == "RevisionNotFound" || !whole && !store.Unavailable(err) {
			return err
		}
		h.away, h.files = err, nil
	}
	switch h.commit = cached; {
	case cached == "" && len(h.cache.snapshots()) > 0:
		return fmt.Errorf("the cache does not say which commit %q is, and %w. It has the commits %q: put one after an @", h.repo.revision, h.away, h.cache.snapshots())
	case cached == "":
		return notCached{error: h.away}
	case guessed:
		h.client.Logger().WarnContext(ctx, "the cache names no revision, so its only commit is used", "commit", cached, "cause", h.away.Error())
	case !h.settings.offline:
		h.client.Logger().WarnContext(ctx, "the Hub cannot be reached or refuses, so the cached revision is used", "commit", cached, "cause", h.away.Error())
	}
	return nil
}

func (h *hubStore) askForCommit(ctx context.Context, retry retrier) error {
	var answer struct {
		SHA      string
		Siblings []struct{ RFileName string }
	}
	if _, err := h.getJSON(ctx, retry, h.at("api", h.repo.kind, h.repo.id, "revision", url.PathEscape(h.repo.revision)), &answer); err != nil {
		return err
	}
	if !commitPattern.MatchString(answer.SHA) {
		return fmt.Errorf("%s names no commit for the revision, so it is not the Hub. Check HF_ENDPOINT", h.url.Host)
	}
	h.commit, h.files = answer.SHA, map[string]bool{}
	for _, file := range answer.Siblings {
		for name := file.RFileName; isLocalName(name) && !h.files[name]; name = path.Dir(name) {
			h.files[name] = true
		}
	}
	return nil
}

// checkAccess tries one file of a new commit. The Hub names the commit of a gated repository even to those who may not read
// it, and files have a quota of their own.
func (h *hubStore) checkAccess(ctx context.Context) error {
	for name := range h.files {
		if modelfile.Parse(name).Format != modelfile.NotWeights {
			err := h.client.RetryBriefly(ctx, name, h.settings.metadataTimeout, func(ctx context.Context) error {
				_, _, err := h.resolve(ctx, name)
				return err
			})
			if isAbsent(err) {
				return nil
			}
			return err
		}
	}
	return nil
}

// notCached is the error of something that the cache lacks, when the Hub is not to be had.
type notCached struct {
	error
	// absent makes it match only [fs.ErrNotExist], so that a loader goes on to the next name that a cached model may have.
	absent bool
}

func (n notCached) Error() string        { return "it is not in the cache, and " + n.error.Error() }
func (n notCached) Is(target error) bool { return n.absent && target == fs.ErrNotExist }

func (n notCached) Unwrap() error {
	if n.absent {
		return store.Explained(n.error.Error())
	}
	return n.error
}

// ask makes a request of the Hub, and returns a [notCached] if that is not to be had. An optional request is tried only briefly,
// and not at all once another has failed.
func (h *hubStore) ask(ctx context.Context, optional bool, request func(retrier) error) error {
	why := h.away
	if failure := h.failure.Load(); optional && failure != nil {
		why = *failure
	}
	switch {
	case why != nil:
	case optional:
		if why = request(h.client.RetryBriefly); why == nil || ctx.Err() != nil || isAbsent(why) || errors.As(why, new(dataError)) {
			return why
		}
		if h.failure.CompareAndSwap(nil, &why) {
			h.client.Logger().WarnContext(ctx, "the Hub cannot be reached or refuses, so only cached files are used", "cause", why.Error())
		}
	default:
		if why = request(h.client.Retry); !store.Unavailable(why) || errors.As(why, new(dataError)) {
			return why
		}
		return notCached{error: why}
	}
	return notCached{why, h.cache.holdsSnapshot()}
}
