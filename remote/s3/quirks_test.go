package s3_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/penstock-go/penstock/internal/core/digest"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/servers"
	"github.com/penstock-go/penstock/internal/tool/minio"
	"github.com/penstock-go/penstock/remote"
	"github.com/penstock-go/penstock/remote/s3"
)

// A quirk answers a request, for which it may call the real store.
type quirk func(w http.ResponseWriter, r *http.Request, store http.Handler)

// before puts a quirk before a store, and points the endpoint at it.
func before(t *testing.T, server *minio.Server, q quirk) *servers.Server {
	store := servers.Proxy(t, server.URL)
	front := servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { q(w, r, store) }))
	t.Setenv("AWS_ENDPOINT_URL", front.URL)
	return front
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.Header().Set("X-Amz-Request-Id", "1")
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
}

type alwaysOK struct{ http.ResponseWriter }

func (w alwaysOK) WriteHeader(status int) {
	if status == http.StatusPartialContent {
		status = http.StatusOK
	}
	w.ResponseWriter.WriteHeader(status)
}

func TestStoresWithQuirks(t *testing.T) {
	bare := strings.TrimSuffix(prefix, "/")
	for name, q := range map[string]quirk{
		"ranges have the status 200": func(w http.ResponseWriter, r *http.Request, store http.Handler) { store.ServeHTTP(alwaysOK{w}, r) },
		"Accept-Encoding is rewritten": func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			r.Header.Set("Accept-Encoding", r.Header.Get("Accept-Encoding")+",x-front")
			store.ServeHTTP(w, r)
		},
		"its own ETag is refused": func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			if r.Header.Get("If-Match") != "" {
				refuse(w, http.StatusPreconditionFailed, "PreconditionFailed")
				return
			}
			store.ServeHTTP(w, r)
		},
		"HEAD is refused": func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			if r.Method == http.MethodHead {
				refuse(w, http.StatusNotImplemented, "NotImplemented")
				return
			}
			store.ServeHTTP(w, r)
		},
		"a folder is an empty object too": func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			if !strings.HasSuffix(r.URL.Path, bare) {
				store.ServeHTTP(w, r)
			}
		},
		"a first page is empty": func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			switch query := r.URL.Query(); {
			case query.Get("prefix") != prefix:
				store.ServeHTTP(w, r)
			case query.Has("continuation-token"):
				fmt.Fprintf(w, "<ListBucketResult><Contents><Key>%s</Key></Contents></ListBucketResult>", prefix+servers.Index)
			default:
				fmt.Fprint(w, "<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>2</NextContinuationToken></ListBucketResult>")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			before(t, useMinIO(t), q)
			loads(t, root+bare, nil)
		})
	}
}

func TestABucketInAnotherRegion(t *testing.T) {
	onEveryStore(t, func(t *testing.T, _ *minio.Server) {
		if t.Setenv("AWS_REGION", "us-west-2"); on(t, minio.Garage) { // which does not name its region
			fails(t, root+prefix, fs.ErrInvalid, "not in the region us-west-2", "AWS_REGION")
		} else {
			loads(t, root+prefix, nil)
		}
	})
	before(t, useMinIO(t), func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if !strings.Contains(r.Header.Get("Authorization"), minio.Region) {
			w.Header().Set("X-Amz-Bucket-Region", minio.Region)
			refuse(w, http.StatusMovedPermanently, "PermanentRedirect")
			return
		}
		store.ServeHTTP(w, r)
	})
	loads(t, root+prefix, &s3.Options{Region: "us-west-2"})
}

func TestARedirectIsSignedOnlyForTheSameStore(t *testing.T) {
	server := useMinIO(t)
	to := func(url string) {
		before(t, server, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			w.Header().Set("Location", url+r.URL.RequestURI())
			refuse(w, http.StatusTemporaryRedirect, "TemporaryRedirect")
		})
	}
	to(server.URL)
	loads(t, root+prefix, nil)

	t.Setenv("AWS_SESSION_TOKEN", "hush")
	other := servers.Start(t, servers.NewFiles(model.Under(minio.Bucket+"/"+prefix)))
	to(strings.Replace(other.URL, "127.0.0.1", "localhost", 1))
	loads(t, root+prefix+servers.Index, nil)
	for _, r := range other.Requests() {
		if r.Header.Get("Authorization") != "" || r.Header.Get("X-Amz-Security-Token") != "" {
			t.Errorf("another host got %v", r.Header)
		}
	}
	to("")
	fails(t, root+prefix+first, nil, "redirects more than")
}

func TestRequesterPays(t *testing.T) {
	before(t, useMinIO(t), func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if r.Header.Get("X-Amz-Request-Payer") != "requester" {
			refuse(w, http.StatusForbidden, "AccessDenied")
			return
		}
		store.ServeHTTP(w, r)
	})
	fails(t, root+prefix, fs.ErrPermission, "AWS_REQUEST_PAYER")
	loads(t, root+prefix, &s3.Options{RequesterPays: true})
	t.Setenv("AWS_REQUEST_PAYER", "requester")
	loads(t, root+prefix, nil)
}

// The SDK makes a host name of the ARN. The test's last step sends the request to loopback instead.
func TestAnAccessPoint(t *testing.T) {
	servers.Isolate(t)
	files := servers.Start(t, servers.NewFiles(model.Under("m/")))
	cfg := minio.ConfigFor("http://store.invalid")
	cfg.APIOptions = append(cfg.APIOptions, func(stack *middleware.Stack) error {
		return stack.Deserialize.Add(middleware.DeserializeMiddlewareFunc("loopback", func(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (
			middleware.DeserializeOutput, middleware.Metadata, error,
		) {
			req := in.Request.(*smithyhttp.Request)
			req.Host, req.URL.Host = req.URL.Host, files.Listener.Addr().String()
			return next.HandleDeserialize(ctx, in)
		}), middleware.After)
	})
	for _, separator := range []string{"/", ":"} {
		loads(t, "s3://arn:aws:s3:us-west-2:123456789012:accesspoint"+separator+"team/m/"+servers.Index, &s3.Options{Config: &cfg})
	}
	for _, r := range files.Requests() {
		if r.Host != "team-123456789012.store.invalid" || !strings.Contains(r.Header.Get("Authorization"), "/us-west-2/s3/") {
			t.Fatalf("a request for %s had %v", r.Host, r.Header)
		}
	}
}

func putWithChecksum(t *testing.T, key string, content []byte, algorithm types.ChecksumAlgorithm) {
	_, err := current.API.PutObject(t.Context(), &sdk.PutObjectInput{Bucket: new(minio.Bucket), Key: &key, Body: bytes.NewReader(content), ChecksumAlgorithm: algorithm})
	check(t, err)
}

func readFile(t *testing.T, key string) ([]byte, error) {
	fsys, name, err := s3.Open(t.Context(), root+key, nil)
	check(t, err)
	content, err := fs.ReadFile(fsys, name)
	return content, errors.Join(err, fsys.Close())
}

// flipping changes one byte of every answer that has it.
func flipping(off int) quirk {
	return func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		servers.Flip(store, off).ServeHTTP(w, r)
	}
}

func TestChecksumsOfWholeObjects(t *testing.T) {
	content := model.Files[first]
	onEveryStore(t, func(t *testing.T, server *minio.Server) {
		for _, algorithm := range []types.ChecksumAlgorithm{"CRC32", "CRC32C", "CRC64NVME", "SHA1", "SHA256"} {
			t.Setenv("AWS_ENDPOINT_URL", server.URL)
			key := "sums/" + string(algorithm) + ".safetensors"
			putWithChecksum(t, key, content, algorithm)
			got, err := readFile(t, key)
			check(t, err)
			testkit.SameBytes(t, key, got, content)
			_, err = tryLoad(t, root+key, nil, nil)
			check(t, err)
			if on(t, minio.SeaweedFS) { // which states no checksums
				continue
			}
			before(t, server, flipping(len(content)/2))
			_, err = readFile(t, key)
			testkit.Fails(t, err, digest.ErrMismatch, key)
			fails(t, root+key, digest.ErrMismatch, key)
		}
	})
}

func TestAChecksumOfPartsIsNotTakenForTheObjects(t *testing.T) {
	onEveryStore(t, func(t *testing.T, server *minio.Server) {
		content, key := testkit.Random(3, 5<<20+100), "parts.bin"
		upload, err := server.API.CreateMultipartUpload(t.Context(), &sdk.CreateMultipartUploadInput{Bucket: new(minio.Bucket), Key: &key, ChecksumAlgorithm: "CRC32"})
		check(t, err)
		var parts []types.CompletedPart
		for i, part := range [][]byte{content[:5<<20], content[5<<20:]} {
			done, err := server.API.UploadPart(t.Context(), &sdk.UploadPartInput{
				Bucket: upload.Bucket, Key: &key, UploadId: upload.UploadId, PartNumber: new(int32(i + 1)), Body: bytes.NewReader(part), ChecksumAlgorithm: "CRC32",
			})
			check(t, err)
			parts = append(parts, types.CompletedPart{PartNumber: new(int32(i + 1)), ETag: done.ETag, ChecksumCRC32: done.ChecksumCRC32})
		}
		_, err = server.API.CompleteMultipartUpload(t.Context(), &sdk.CompleteMultipartUploadInput{
			Bucket: upload.Bucket, Key: &key, UploadId: upload.UploadId, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
		})
		check(t, err)
		got, err := readFile(t, key)
		check(t, err)
		testkit.SameBytes(t, key, got, content)
	})
}

func TestAShardThatIsReplacedAfterItWasListed(t *testing.T) {
	onEveryStore(t, func(t *testing.T, _ *minio.Server) {
		put(t, model.Under("listed/"))
		fsys, name, err := s3.Open(t.Context(), root+"listed", nil)
		check(t, err)
		_, err = fsys.Stat(name)
		check(t, err)
		put(t, map[string][]byte{"listed/" + first: servers.NewModel(7, 3, 12, 256, 1024).Files[first]})
		_, err = servers.Load(t.Context(), fsys, name, nil)
		testkit.Fails(t, errors.Join(err, fsys.Close()), remote.ErrChanged, "was listed", first)
	})
}

func TestPull(t *testing.T) {
	onEveryStore(t, func(t *testing.T, _ *minio.Server) {
		want := model.Under("")
		want["config.json"], want["1_Pooling/config.json"] = []byte("{}"), nil
		put(t, servers.Model{Files: want}.Under("pulled/"))
		put(t, map[string][]byte{"pulled/pytorch_model.bin": {1}, "pulled/" + servers.Shard(1, 9): {2}}) // a copy, and a shard of an earlier save
		dir := t.TempDir()
		for _, fetches := range []bool{true, false} {
			fsys, name, err := s3.Open(t.Context(), root+"pulled", nil)
			check(t, err)
			pulled, err := remote.PullFS(t.Context(), fsys, name, dir, nil)
			check(t, errors.Join(err, fsys.Close()))
			if len(pulled.Files) != len(want) || len(pulled.Skipped) != 2 || pulled.FetchedBytes > 0 != fetches {
				t.Errorf("got %+v", pulled)
			}
		}
		for name, content := range want {
			testkit.FileHolds(t, filepath.Join(dir, name), content)
		}
	})
}
