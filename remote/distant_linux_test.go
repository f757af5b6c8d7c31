package remote_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/servers"
	"github.com/penstock-go/penstock/remote"
)

const distantShards, distantTensors, distantTensorBytes = 4, 40, 100_000_000

// A distantStore is a transport on a simulated clock, with 30 ms of delay and 90 MB/s a connection. It has a model of
// 16 GB, and sends only the headers' bytes.
type distantStore struct {
	headers map[string][]byte
	stalls  bool // one request in twenty, for ten seconds

	mu     sync.Mutex
	random *rand.Rand
}

func newDistantStore(seed uint64, stalls bool) *distantStore {
	s := &distantStore{headers: map[string][]byte{}, stalls: stalls, random: rand.New(rand.NewPCG(seed, 0))}
	var listed []string
	for shard := 1; shard <= distantShards; shard++ {
		var entries []string
		for i := range distantTensors {
			name := fmt.Sprintf(`"a.name.as.long.as.those.of.a.real.model.%d.%d"`, shard, i)
			entries = append(entries, fmt.Sprintf(`%s:{"dtype":"U8","shape":[%d],"data_offsets":[%d,%d]}`, name, distantTensorBytes, i*distantTensorBytes, (i+1)*distantTensorBytes))
			listed = append(listed, fmt.Sprintf("%s:%q", name, servers.Shard(shard, distantShards)))
		}
		text := "{" + strings.Join(entries, ",") + "}"
		s.headers["/"+servers.Shard(shard, distantShards)] = append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)
	}
	s.headers["/"+servers.Index] = []byte(`{"weight_map":{` + strings.Join(listed, ",") + "}}")
	return s
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *distantStore) RoundTrip(r *http.Request) (*http.Response, error) {
	httptrace.ContextClientTrace(r.Context()).WroteRequest(httptrace.WroteRequestInfo{})
	s.mu.Lock()
	stalls, inBody, at := s.random.IntN(20) == 0 && s.stalls, s.random.IntN(2) == 0, s.random.Float64()
	s.mu.Unlock()
	delay := 30 * time.Millisecond
	if stalls && !inBody {
		delay += 10 * time.Second
	}
	if err := pause(r.Context(), delay); err != nil {
		return nil, err
	}
	header := s.headers[r.URL.Path]
	if header == nil {
		return &http.Response{StatusCode: http.StatusNotFound, Body: http.NoBody}, nil
	}
	body, size := &distantBody{ctx: r.Context(), header: header, stallAt: -1}, len(header)
	if !strings.HasSuffix(r.URL.Path, ".json") {
		size += distantTensors * distantTensorBytes
	}
	_, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &body.off, &body.end)
	body.end = min(body.end+1, size)
	if stalls && inBody {
		body.stallAt = body.off + int(at*float64(body.end-body.off))
	}
	answer := http.Header{"Etag": {`"1"`}, "Content-Range": {fmt.Sprintf("bytes %d-%d/%d", body.off, body.end-1, size)}}
	return &http.Response{StatusCode: http.StatusPartialContent, ContentLength: -1, Header: answer, Body: io.NopCloser(body)}, err
}

type distantBody struct {
	ctx               context.Context
	header            []byte
	off, end, stallAt int
}

func (b *distantBody) Read(p []byte) (int, error) {
	n := min(len(p), b.end-b.off)
	if n == 0 {
		return 0, io.EOF
	}
	takes := time.Duration(float64(n) / 90e6 * 1e9)
	if b.off <= b.stallAt && b.stallAt < b.off+n {
		takes += 10 * time.Second
	}
	if err := pause(b.ctx, takes); err != nil {
		return 0, err
	}
	copy(p[:n], b.header[min(b.off, len(b.header)):])
	b.off += n
	return n, nil
}

// The clock is simulated, so this does not depend on the machine.
func TestStallsCostLittleTime(t *testing.T) {
	if testkit.Sanitized {
		testkit.Lacks(t, testkit.Unsanitized, "a sanitizer would shadow 16 GB")
	}
	const total = distantShards * distantTensors * distantTensorBytes
	untouched, err := unix.Mmap(-1, 0, total, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	check(t, err)
	defer func() { check(t, unix.Munmap(untouched)) }()
	load := func(store *distantStore) (took time.Duration) {
		synctest.Test(t, func(t *testing.T) {
			began, room := time.Now(), untouched
			var done int64
			told := began
			_, err := tryLoad(t, "http://127.0.0.1:1/", &remote.Options{Transport: store}, &safetensors.LoadOptions{
				OnProgress: func(now, _ int64) {
					if now < done || done > 0 && time.Since(told) > 300*time.Millisecond {
						t.Errorf("the progress went from %d to %d in %v", done, now, time.Since(told))
					}
					done, told = now, time.Now()
				},
				Into: func(safetensors.Info) (d safetensors.Data, _ error) {
					d.Host, room = room[:distantTensorBytes], room[distantTensorBytes:]
					return d, nil
				},
			})
			check(t, err)
			if took = time.Since(began); done != total {
				t.Errorf("the progress ended at %d", done)
			}
		})
		return took
	}
	clean := load(newDistantStore(0, false))
	var stalled []time.Duration
	for seed := range uint64(3) {
		stalled = append(stalled, load(newDistantStore(seed, true)))
	}
	slices.Sort(stalled)
	if total/clean.Seconds() < 5e9 || stalled[len(stalled)/2] > clean*3/2 {
		t.Errorf("a load takes %v, and with stalls %v", clean, stalled)
	}
}
