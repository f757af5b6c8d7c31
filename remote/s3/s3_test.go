package s3_test

import (
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	sdk "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/servers"
	"github.com/penstock-go/penstock/internal/tool/minio"
	"github.com/penstock-go/penstock/remote"
	"github.com/penstock-go/penstock/remote/s3"
)

const (
	needsMinIO  testkit.Facility = "minio"
	needsStores testkit.Facility = "s3-stores"

	root   = "s3://" + minio.Bucket + "/"
	prefix = "team a/llama+1%/"
)

var (
	check = testkit.Check
	model = servers.NewModel(1, 3, 12, 256, 1024)
	first = servers.Shard(1, 3)

	started = map[string]*running{}
	current *minio.Server // that of the running test
)

type running struct {
	dir    string
	server *minio.Server
	err    error
}

func TestMain(m *testing.M) {
	m.Run()
	for _, s := range started {
		if s.server != nil {
			s.server.Stop()
		}
		_ = os.RemoveAll(s.dir)
	}
}

// use points the variables at a server that has the model under prefix. The tests share it.
func use(t *testing.T, store minio.Store) *minio.Server {
	program, err := store.Find()
	switch {
	case store.Name == minio.MinIO.Name && err != nil:
		testkit.Lacks(t, needsMinIO, "%v", err)
	case store.Name != minio.MinIO.Name && (err != nil || testing.Short() || testkit.Sanitized):
		testkit.Lacks(t, needsStores, "it runs without -short and a sanitizer, on the stores that ci/install.sh installs (%v)", err)
	}
	servers.Isolate(t)
	s := started[store.Name]
	if s == nil {
		s = &running{}
		started[store.Name] = s
		if s.dir, s.err = os.MkdirTemp("", store.Name); s.err == nil { //nolint:usetesting // it outlasts the test
			s.server, s.err = store.Start(t.Context(), program, s.dir)
		}
		check(t, s.err)
		current = s.server
		put(t, model.Under(prefix))
	}
	check(t, s.err)
	current = s.server
	t.Setenv("AWS_ENDPOINT_URL", s.server.URL)
	t.Setenv("AWS_REGION", minio.Region)
	t.Setenv("AWS_ACCESS_KEY_ID", minio.Key)
	t.Setenv("AWS_SECRET_ACCESS_KEY", minio.Secret)
	return s.server
}

func useMinIO(t *testing.T) *minio.Server { return use(t, minio.MinIO) }

// onEveryStore runs a test against each of the real stores.
func onEveryStore(t *testing.T, test func(*testing.T, *minio.Server)) {
	for _, store := range []minio.Store{minio.MinIO, minio.SeaweedFS, minio.Garage, minio.Rclone} {
		t.Run(store.Name, func(t *testing.T) { test(t, use(t, store)) })
	}
}

func on(t *testing.T, store minio.Store) bool { return strings.HasSuffix(t.Name(), "/"+store.Name) }

func put(t *testing.T, objects map[string][]byte) {
	for key, content := range objects {
		check(t, current.Put(t.Context(), key, bytes.NewReader(content), int64(len(content))))
	}
}

func tryLoad(t *testing.T, address string, opts *s3.Options, loadOpts *safetensors.LoadOptions) (tensors map[string][]byte, err error) {
	fsys, name, err := s3.Open(t.Context(), address, opts)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, fsys.Close()) }()
	return servers.Load(t.Context(), fsys, name, loadOpts)
}

func loads(t *testing.T, address string, opts *s3.Options) {
	t.Helper()
	got, err := tryLoad(t, address, opts, nil)
	check(t, err)
	model.Holds(t, got)
}

func fails(t *testing.T, address string, target error, words ...string) {
	t.Helper()
	_, err := tryLoad(t, address, nil, nil)
	if err == nil || strings.Contains(err.Error(), "hush") {
		t.Fatalf("%s gave %v", address, err)
	}
	if target == nil {
		target = err
	}
	testkit.Fails(t, err, target, words...)
}

func TestAPrefixIsAFolder(t *testing.T) { onEveryStore(t, prefixIsAFolder) }

func prefixIsAFolder(t *testing.T, server *minio.Server) {
	for _, key := range []string{prefix, strings.TrimSuffix(prefix, "/"), prefix + servers.Index} {
		loads(t, root+key, nil)
	}
	servers.Isolate(t)
	loads(t, root+prefix, &s3.Options{Config: &server.Config})
	put(t, map[string][]byte{"empty": nil, "fs/c": {1}, "fs/a/b.txt": []byte("b"), "only/odd name.safetensors": model.Files[first]})
	fsys, _, err := s3.Open(t.Context(), root, &s3.Options{Config: &server.Config})
	check(t, err)
	sub, err := fs.Sub(fsys, "fs")
	check(t, err)
	if !on(t, minio.SeaweedFS) { // which takes a backslash for a slash
		check(t, fstest.TestFS(sub, "c", "a/b.txt"))
	}
	if content, err := fs.ReadFile(fsys, "empty"); len(content) > 0 || err != nil {
		t.Errorf("an empty object gave %q, %v", content, err)
	}
	contents, err := safetensors.InspectFS(t.Context(), fsys, "only")
	check(t, errors.Join(err, fsys.Close()))
	if len(contents.Tensors) != 12 {
		t.Errorf("got %+v", contents)
	}
}

func TestBehindAFaultyProxy(t *testing.T) { onEveryStore(t, behindAFaultyProxy) }

func behindAFaultyProxy(t *testing.T, server *minio.Server) {
	proxy := servers.Proxy(t, server.URL)
	for seed := range uint64(2) {
		faulty := servers.Start(t, servers.Faulty(proxy, seed, 5))
		// Row slices take a request each.
		got, err := tryLoad(t, root+prefix, &s3.Options{Endpoint: faulty.URL}, &safetensors.LoadOptions{Slice: safetensors.Shard(0, 1, 2)})
		check(t, err)
		for name, whole := range model.Tensors {
			testkit.SameBytes(t, name, got[name], whole[len(whole)/2:])
		}
	}
}

func TestListingsHavePagesAndFaults(t *testing.T) {
	proxy := servers.Proxy(t, useMinIO(t).URL)
	var requests atomic.Int32
	faults := []servers.Fault{servers.SlowDown, servers.Cut, servers.Reset}
	pages := servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if n := int(requests.Add(1)); n <= len(faults) {
			faults[n-1].Serve(w, r, proxy, 100)
		} else if r.URL.Query().Get("continuation-token") == "" {
			fmt.Fprintf(w, "<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>2</NextContinuationToken>"+
				"<Contents><Key>p/</Key></Contents><Contents><Key>p/..</Key></Contents><Contents><Key>p/a</Key></Contents></ListBucketResult>")
		} else {
			fmt.Fprint(w, "<ListBucketResult><Contents><Key>p/b</Key></Contents></ListBucketResult>")
		}
	}))
	fsys, name, err := s3.Open(t.Context(), root+"p/", &s3.Options{Endpoint: pages.URL})
	check(t, err)
	entries, err := fsys.ReadDir(name)
	check(t, errors.Join(err, fsys.Close()))
	if len(entries) != 2 || entries[0].Name() != "a" || entries[1].Name() != "b" {
		t.Errorf("got %v", entries)
	}
}

func TestAnObjectThatIsReplacedMidLoad(t *testing.T) { onEveryStore(t, replacedMidLoad) }

func replacedMidLoad(t *testing.T, _ *minio.Server) {
	put(t, map[string][]byte{"replaced.safetensors": model.Files[first]})
	replace := sync.OnceFunc(func() { put(t, map[string][]byte{"replaced.safetensors": model.Files[servers.Shard(2, 3)]}) })
	_, err := tryLoad(t, root+"replaced.safetensors", nil, &safetensors.LoadOptions{Filter: func(safetensors.Info) bool {
		replace()
		return true
	}})
	testkit.Fails(t, err, remote.ErrChanged, root+"replaced.safetensors", "ETag")
}

func TestEachMistakeHasItsMessage(t *testing.T) {
	server := useMinIO(t)
	notS3 := servers.Start(t, http.NotFoundHandler())
	secure := servers.StartTLS(t, servers.Proxy(t, server.URL))
	for _, c := range []struct {
		variable, value string
		target          error
		what, remedy    string
	}{
		{"AWS_ACCESS_KEY_ID", "stranger", fs.ErrPermission, "does not know the access key", "AWS_ACCESS_KEY_ID"},
		{"AWS_SECRET_ACCESS_KEY", "hush-guess", fs.ErrPermission, "secret key is wrong", "AWS_SECRET_ACCESS_KEY"},
		{"AWS_SESSION_TOKEN", "hush-token", fs.ErrPermission, "session token", "AWS_SESSION_TOKEN"},
		{"AWS_ACCESS_KEY_ID", "", fs.ErrPermission, "no credentials", "AWS_NO_SIGN_REQUEST"},
		{"AWS_NO_SIGN_REQUEST", "true", fs.ErrPermission, "access is denied", "s3:GetObject"},
		{"AWS_ENDPOINT_URL", "http://127.0.0.1:1", nil, "cannot connect", "AWS_ENDPOINT_URL"},
		{"AWS_ENDPOINT_URL", "127.0.0.1:1", fs.ErrInvalid, "not a URL", "AWS_ENDPOINT_URL"},
		{"AWS_ENDPOINT_URL", notS3.URL, nil, "does not answer as S3", "AWS_ENDPOINT_URL"},
		{"AWS_ENDPOINT_URL", secure.URL, nil, "certificate", "AWS_CA_BUNDLE"},
		{"AWS_PROFILE", "none", nil, "configuration", "AWS_PROFILE"},
	} {
		t.Run(c.what, func(t *testing.T) {
			t.Setenv(c.variable, c.value)
			fails(t, root+prefix, c.target, c.what, c.remedy)
		})
	}
	// Nothing falls back on the Hub.
	hub := servers.Start(t, http.NotFoundHandler())
	t.Setenv("HF_ENDPOINT", hub.URL)
	fails(t, root+"none.safetensors", fs.ErrNotExist, "no such object", root+"none.safetensors")
	fails(t, root+"none/", fs.ErrNotExist, "model.safetensors")
	fails(t, "s3://acme/tiny", fs.ErrNotExist, "no such bucket")
	for _, address := range []string{"s3://", "s3://key:hush/x@bucket/a", "s3://127.0.0.1:9000/bucket", root + "a//b", root + "../b", "bucket/key"} {
		fails(t, address, fs.ErrInvalid)
	}
	if len(hub.Requests()) > 0 {
		t.Error("the Hub was asked")
	}
}

func TestTheUsualSettings(t *testing.T) {
	server := useMinIO(t)
	t.Run("a private authority", func(t *testing.T) {
		secure := servers.StartTLS(t, servers.Proxy(t, server.URL))
		t.Setenv("AWS_ENDPOINT_URL_S3", secure.URL)
		t.Setenv("AWS_CA_BUNDLE", testkit.File(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
		loads(t, root+prefix, nil)
	})
	t.Run("a profile with no region", func(t *testing.T) {
		home := servers.Isolate(t)
		profile := fmt.Sprintf("[profile p]\naws_access_key_id=%s\naws_secret_access_key=%s\n", minio.Key, minio.Secret)
		check(t, os.WriteFile(filepath.Join(home, "config"), []byte(profile), 0o600))
		t.Setenv("AWS_ENDPOINT_URL", server.URL)
		t.Setenv("AWS_ACCESS_KEY_ID", "")
		t.Setenv("AWS_PROFILE", "p")
		loads(t, root+prefix, nil)
	})
	t.Run("temporary credentials", func(t *testing.T) {
		cfg := server.Config.Copy()
		role := stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), "arn:minio:iam:::role/any")
		var renewals atomic.Int32
		cfg.Credentials = aws.NewCredentialsCache(aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
			c, err := role.Retrieve(ctx)
			if renewals.Add(1) == 1 {
				c.Expires = time.Now()
			}
			return c, err
		}))
		loads(t, root+prefix, &s3.Options{Config: &cfg})
		if renewals.Load() != 2 {
			t.Errorf("the credentials were fetched %d times", renewals.Load())
		}
	})
	t.Run("a public bucket", func(t *testing.T) {
		put(t, model.Under("public/"))
		policy := `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":"*","Action":"s3:GetObject","Resource":"arn:aws:s3:::models/public/*"}]}`
		_, err := server.API.PutBucketPolicy(t.Context(), &sdk.PutBucketPolicyInput{Bucket: new(minio.Bucket), Policy: &policy})
		check(t, err)
		t.Setenv("AWS_ACCESS_KEY_ID", "")
		loads(t, root+"public", &s3.Options{Anonymous: true})
	})
}

func loadURL(t *testing.T, address string) (map[string][]byte, error) {
	fsys, name, err := remote.Open(t.Context(), address, nil)
	check(t, err)
	defer func() { check(t, fsys.Close()) }()
	return servers.Load(t.Context(), fsys, name, nil)
}

// A URL that is signed for GET refuses HEAD.
func TestAPresignedURL(t *testing.T) { onEveryStore(t, presignedURL) }

func presignedURL(t *testing.T, server *minio.Server) {
	signed, err := server.Presign(t.Context(), prefix+first, time.Hour)
	check(t, err)
	got, err := loadURL(t, signed)
	check(t, err)
	testkit.SameBytes(t, "a tensor", got["s1.t11"], model.Tensors["s1.t11"])

}

func TestAPresignedURLThatHasExpired(t *testing.T) {
	signed, err := useMinIO(t).Presign(t.Context(), prefix+first, time.Hour)
	check(t, err)
	u, err := url.Parse(signed)
	check(t, err)
	_, err = loadURL(t, strings.Replace(signed, u.Query().Get("X-Amz-Date"), "20200101T000000Z", 1))
	testkit.Fails(t, err, fs.ErrPermission, "expired", "Sign it again")
	if strings.Contains(err.Error(), u.Query().Get("X-Amz-Signature")) {
		t.Error(err)
	}
}
