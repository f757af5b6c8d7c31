package s3_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/penstock-go/penstock/gds/checkpoint"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/handles"
	"github.com/penstock-go/penstock/internal/testkit/servers"
	"github.com/penstock-go/penstock/internal/testkit/storetest"
	"github.com/penstock-go/penstock/internal/tool/minio"
	"github.com/penstock-go/penstock/remote/s3"
)

func newPrefix() string { return "saves/" + storage.NewID() }

func storeAt(t *testing.T, address string, opts *s3.Options) storage.Store {
	s, err := s3.OpenStore(t.Context(), address, opts)
	check(t, err)
	t.Cleanup(s.CloseIdle)
	return s
}

func noUploads(t *testing.T, key string) {
	t.Helper()
	out, err := current.API.ListMultipartUploads(t.Context(), &sdk.ListMultipartUploadsInput{Bucket: new(minio.Bucket), Prefix: &key})
	if check(t, err); len(out.Uploads) > 0 {
		t.Errorf("%d uploads of %s are unfinished", len(out.Uploads), key)
	}
}

func TestStoreContract(t *testing.T) {
	for _, kind := range []minio.Store{minio.MinIO, minio.SeaweedFS, minio.Garage} {
		t.Run(kind.Name, func(t *testing.T) {
			use(t, kind)
			storetest.Contract(t, storetest.Subject{
				IgnoresConditions: kind.Name == minio.Garage.Name, LargeBytes: s3.PartBytes + 1<<20,
				New: func(t *testing.T) (a, b storage.Store) {
					address := root + newPrefix()
					return storeAt(t, address, &s3.Options{}), storeAt(t, address, &s3.Options{})
				},
			})
		})
	}
}

// tensorsOf has one tensor that takes several parts, and a wider one that comes before it in the file.
func tensorsOf(seed uint64) []safetensors.Tensor {
	return []safetensors.Tensor{
		{Info: safetensors.Info{Name: "large", DType: safetensors.U8, Shape: []int64{s3.PartBytes + 5}}, Data: safetensors.Data{Host: testkit.Random(seed, s3.PartBytes+5)}},
		{Info: safetensors.Info{Name: "wide", DType: safetensors.F32, Shape: []int64{3}}, Data: safetensors.Data{Host: testkit.Random(seed+1, 12)}},
	}
}

func holds(t *testing.T, address string, seed uint64) {
	t.Helper()
	m, err := safetensors.Load(t.Context(), handles.Host(t), address, &safetensors.LoadOptions{Verify: safetensors.VerifyAll})
	check(t, err)
	for _, want := range tensorsOf(seed) {
		testkit.SameBytes(t, want.Name, m.Tensor(want.Name).Host, want.Host)
	}
}

func TestSavesReplaceEachOther(t *testing.T) {
	useMinIO(t)
	h, address := handles.Host(t), root+newPrefix()
	for seed, c := range []struct{ limit, objects int }{{0, 1}, {1, 3}, {1, 3}, {0, 1}} {
		check(t, safetensors.Save(t.Context(), h, address, tensorsOf(uint64(seed)), &safetensors.SaveOptions{MaxShardBytes: int64(c.limit)}))
		holds(t, address, uint64(seed))
		if listing, err := storeAt(t, address, &s3.Options{}).List(t.Context(), "."); len(listing) != c.objects {
			t.Errorf("the prefix has %v, %v", listing, err)
		}
	}
}

// behind points the variables at a proxy of MinIO.
func behind(t *testing.T, serve func(w http.ResponseWriter, r *http.Request, next http.Handler)) {
	next := servers.Proxy(t, useMinIO(t).URL)
	t.Setenv("AWS_ENDPOINT_URL", servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serve(w, r, next) })).URL)
}

func TestASaveOutlastsThrottlingAndLostAnswers(t *testing.T) {
	var tries sync.Map
	behind(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		count, _ := tries.LoadOrStore(r.Method+r.URL.String(), new(atomic.Int32))
		switch try := count.(*atomic.Int32).Add(1); {
		case r.Method == http.MethodGet || r.Method == http.MethodHead || try > 2:
			next.ServeHTTP(w, r)
		case try == 1:
			servers.SlowDown.Serve(w, r, next, 0)
		default:
			next.ServeHTTP(httptest.NewRecorder(), r)
			servers.Reset.Serve(w, r, next, 0)
		}
	})
	key := newPrefix() + "/a.safetensors"
	check(t, safetensors.Save(t.Context(), handles.Host(t), root+key, tensorsOf(1), nil))
	holds(t, root+key, 1)
	noUploads(t, key)
	check(t, storeAt(t, root+newPrefix(), &s3.Options{}).Put(t.Context(), "x", []byte("x"), storage.WriteOptions{IfAbsent: true}))
}

func TestABucketThatRefusesKeepsTheOldModel(t *testing.T) {
	var refuse atomic.Pointer[func(http.ResponseWriter, *http.Request, http.Handler)]
	behind(t, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if f := refuse.Load(); f != nil && r.URL.Query().Has("partNumber") {
			(*f)(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})
	h, key := handles.Host(t), newPrefix()+"/a.safetensors"
	check(t, safetensors.Save(t.Context(), h, root+key, tensorsOf(1), nil))
	answer := func(status int, code string) func(http.ResponseWriter, *http.Request, http.Handler) {
		return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			_, _ = io.Copy(io.Discard, r.Body)
			http.Error(w, "<Error><Code>"+code+"</Code></Error>", status)
		}
	}
	for words, f := range map[string]func(http.ResponseWriter, *http.Request, http.Handler){
		"the bucket is full": answer(http.StatusInsufficientStorage, "XMinioStorageFull"), "s3:PutObject": answer(http.StatusForbidden, "AccessDenied"),
		"BadDigest": func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			body, _ := io.ReadAll(r.Body)
			if len(body) > 0 {
				body[0] ^= 1
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
			next.ServeHTTP(w, r)
		},
	} {
		refuse.Store(&f)
		if err := safetensors.Save(t.Context(), h, root+key, tensorsOf(2), nil); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
		holds(t, root+key, 1)
		noUploads(t, key)
	}
}

func TestTheNextJobAbortsTheUploadsOfAKilledOne(t *testing.T) {
	useMinIO(t)
	run, shard := newPrefix(), "step-00000001/shard-00001-model-00001-of-00001.0123456789abcdef-0.safetensors"
	killed := storeAt(t, root+run, &s3.Options{})
	check(t, killed.Put(t.Context(), "step-00000001/penstock-unfinished.0123456789abcdef-0.safetensors", nil, storage.WriteOptions{}))
	_, err := killed.Create(t.Context(), shard, 2*s3.PartBytes, storage.WriteOptions{})
	check(t, err)
	_, err = checkpoint.Latest(t.Context(), root+run)
	testkit.Fails(t, err, fs.ErrNotExist)
	r, err := checkpoint.Open(t.Context(), root+run, checkpoint.Config{World: 1})
	check(t, err)
	noUploads(t, run+"/"+shard)
	check(t, errors.Join(checkpoint.Save(t.Context(), handles.Host(t), r, 1, []checkpoint.Piece{{Tensor: tensorsOf(1)[0]}, {Tensor: tensorsOf(1)[1]}}, nil), r.Close()))
	holds(t, root+run+"/step-00000001", 1)

	if _, err := checkpoint.Latest(t.Context(), "s3://no-such-bucket/run"); err == nil || errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a bucket that does not exist gives %v", err)
	}
}
