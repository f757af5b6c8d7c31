package remote_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/servers"
	"github.com/penstock-go/penstock/remote"
)

func TestAFolderOrAnIndex(t *testing.T) {
	server := servers.Start(t, servers.NewFiles(tiny.Under("my models/v1.5/")))
	for _, path := range []string{"/my%20models/v1.5/", "/my models/v1.5", "/my%20models/v1.5/" + servers.Index + "?key=1#top"} {
		loads(t, server.URL+path, nil, tiny)
	}
	_ = fails(t, server.URL+"/none.safetensors", nil, fs.ErrNotExist, server.URL+"/none.safetensors", "404")
	_ = fails(t, server.URL+"/none", nil, fs.ErrNotExist, "none", "no listings")
}

// So does S3, to a caller who may not list the bucket.
func TestAServerThatDeniesWhatItLacks(t *testing.T) {
	files := servers.NewFiles(tiny.Under("m/"))
	server := servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if tiny.Files[strings.TrimPrefix(r.URL.Path, "/m/")] == nil {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		files.ServeHTTP(w, r)
	}))
	loads(t, server.URL+"/m", nil, tiny)
	_ = fails(t, server.URL+"/other", nil, fs.ErrPermission, "403")
}

func TestOnlyWhatIsNeededIsFetched(t *testing.T) {
	server := servers.Start(t, servers.NewFiles(model.Files))
	fsys, name := open(t, server.URL, nil)
	_, err := safetensors.InspectFS(t.Context(), fsys, name)
	check(t, err)
	if sent := server.Sent.Load(); sent > 32<<10 {
		t.Errorf("InspectFS fetched %d bytes", sent)
	}
	for dim, most := range []struct{ requests, bytes int }{{13, 12 * 64 << 10 * 11 / 10}, {8, 12*512<<10 + 4<<10}} {
		server.Requests()
		got, err := servers.Load(t.Context(), fsys, name, &safetensors.LoadOptions{Slice: safetensors.Shard(dim, 3, 8)})
		check(t, err)
		for name, whole := range model.Tensors {
			want := whole[3*64<<10:][:64<<10]
			if dim == 1 {
				want = nil
				for row := range 512 {
					want = append(want, whole[row*1024+3*128:][:128]...)
				}
			}
			testkit.SameBytes(t, name, got[name], want)
		}
		const confirmations = 3 // that the index and the shards are still the same
		if requests, sent := server.Ranges(); requests > most.requests+confirmations || sent > most.bytes+confirmations*4<<10 {
			t.Errorf("an eighth along dimension %d took %d requests for %d bytes", dim, requests, sent)
		}
	}
}

func TestEveryFaultIsSurvived(t *testing.T) {
	for _, fault := range servers.Faults {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			var faults atomic.Int32
			server := spoiled(t, model, func(w http.ResponseWriter, r *http.Request, files *servers.Files) {
				if faults.Add(1) <= 2 {
					fault.Serve(w, r, files, 100_001)
				} else {
					files.ServeHTTP(w, r)
				}
			})
			loads(t, server.URL, nil, model)
			var starts []int
			for _, r := range server.Requests() {
				var start int
				_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &start)
				starts = append(starts, start)
			}
			resumed := slices.ContainsFunc(starts, func(start int) bool { return slices.Contains(starts, start+100_001) })
			if fault == servers.Cut && !resumed {
				t.Errorf("no body was resumed at its offset: %v", starts)
			}
		})
	}
}

func TestAnObjectThatIsReplaced(t *testing.T) {
	other := servers.NewModel(9, 2, 2, 64, 256).Files[first]
	for name, c := range map[string]struct {
		content     []byte
		etag        func(version int) string
		dated, deaf bool
	}{
		"strong ETag":          {content: other, etag: func(v int) string { return fmt.Sprintf(`"%d"`, v) }},
		"conditions ignored":   {content: other, etag: func(v int) string { return fmt.Sprintf(`"%d"`, v) }, deaf: true},
		"weak ETag":            {content: other, etag: func(v int) string { return fmt.Sprintf(`W/"%d"`, v) }},
		"ETag dropped":         {content: other, etag: func(v int) string { return []string{`"0"`, ""}[v] }, deaf: true},
		"date":                 {content: other, dated: true},
		"date, and no heeding": {content: other, dated: true, deaf: true},
		"only the size":        {content: append(other, 0)},
	} {
		t.Run(name, func(t *testing.T) {
			var replaced atomic.Int32
			server := servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				version, modified := int(replaced.Load()), time.Time{}
				if c.etag != nil {
					w.Header().Set("ETag", c.etag(version))
				}
				if c.dated {
					modified = time.Unix(int64(1e9+version), 0)
				}
				if c.deaf {
					r.Header = http.Header{"Range": r.Header["Range"]}
				}
				http.ServeContent(w, r, "", modified, strings.NewReader(string([][]byte{tiny.Files[first], c.content}[version])))
			}))
			fsys, name := open(t, server.URL+"/"+first, nil)
			_, err := servers.Load(t.Context(), fsys, name, nil)
			check(t, err)
			replaced.Store(1)
			_, err = servers.Load(t.Context(), fsys, name, nil)
			testkit.Fails(t, err, remote.ErrChanged, "replaced", first)
		})
	}
}

func TestAWrongAnswerIsAnError(t *testing.T) {
	size := len(tiny.Files[first])
	raw := func(contentRange func(from, to int) string, extra int) func(http.ResponseWriter, int, int) {
		return func(w http.ResponseWriter, from, to int) {
			w.Header().Set("Content-Range", contentRange(from, to))
			w.WriteHeader(http.StatusPartialContent)
			_, _ = w.Write(make([]byte, to-from+1+extra))
		}
	}
	span := func(shift, longer int) func(from, to int) string {
		return func(from, to int) string { return fmt.Sprintf("bytes %d-%d/%d", from+shift, to+shift+longer, size) }
	}
	for words, answer := range map[string]func(w http.ResponseWriter, from, to int){
		"answered with the range \"bytes": raw(span(-1, 0), 0),
		"was asked for bytes":             raw(span(0, 1), 1),
		"answered with the range \"\"":    raw(func(int, int) string { return "" }, 0),
		"more bytes than the range":       raw(span(0, 0), 1),
		"sent 5 bytes as the range": func(w http.ResponseWriter, from, to int) {
			w.Header().Set("Content-Length", "5")
			raw(span(0, 0), 0)(w, from, to)
		},
		"does not serve ranges": func(w http.ResponseWriter, _, _ int) { _, _ = w.Write(tiny.Files[first]) },
		"status 204":            func(w http.ResponseWriter, _, _ int) { w.WriteHeader(http.StatusNoContent) },
		"compresses": func(w http.ResponseWriter, from, to int) {
			w.Header().Set("Content-Encoding", "gzip")
			raw(span(0, 0), 0)(w, from, to)
		},
	} {
		server := servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var from, to int
			if _, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &from, &to); err == nil && isData(r) {
				answer(w, from, to)
			} else {
				http.ServeContent(w, r, "", time.Time{}, strings.NewReader(string(tiny.Files[first])))
			}
		}))
		_ = fails(t, server.URL+"/"+first, nil, nil, words)
	}
}

func TestAServerThatShortensRanges(t *testing.T) {
	server := spoiled(t, tiny, func(w http.ResponseWriter, r *http.Request, files *servers.Files) {
		var from, to int
		_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &from, &to)
		r.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", from, min(to, from+2000)))
		files.ServeHTTP(w, r)
	})
	loads(t, server.URL, nil, tiny)
}

func TestAServerWithoutRanges(t *testing.T) {
	files := servers.NewFiles(tiny.Files)
	server := servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Del("Range"); r.URL.Path == "/large.safetensors" {
			w.Header().Set("Content-Length", "5000000000")
			return
		}
		files.ServeHTTP(w, r)
	}))
	loads(t, server.URL, nil, tiny)
	_ = fails(t, server.URL+"/large.safetensors", nil, errors.ErrUnsupported, "does not serve ranges")
}

func TestAnEmptyFile(t *testing.T) {
	for _, status := range []int{http.StatusOK, http.StatusRequestedRangeNotSatisfiable} {
		server := servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		fsys, name := open(t, server.URL+"/empty.bin", nil)
		content, err := fs.ReadFile(fsys, name)
		check(t, err)
		for _, r := range server.Requests() {
			if len(content) > 0 || strings.Contains(r.Header.Get("Range"), "--") {
				t.Errorf("got %d bytes by %v", len(content), r.Header)
			}
		}
	}
}

func TestASmallFileIsNotTakenForAnother(t *testing.T) {
	files := servers.NewFiles(map[string][]byte{"a.bin": []byte("12345")})
	server := servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/part.bin":
			w.Header().Set("Content-Range", "bytes 0-1/5")
			fmt.Fprint(w, "12")
		case r.Header.Get("Range") == "bytes=0-4095":
			w.WriteHeader(http.StatusRequestedRangeNotSatisfiable)
		default:
			files.ServeHTTP(w, r)
		}
	}))
	fsys, _ := open(t, server.URL, nil)
	if content, err := fs.ReadFile(fsys, "a.bin"); string(content) != "12345" {
		t.Errorf("got %q, %v", content, err)
	}
	_, err := fs.ReadFile(fsys, "part.bin")
	testkit.Fails(t, err, err, "was asked for bytes")
}

func TestRetryAfterIsObeyed(t *testing.T) {
	for name, value := range map[string]string{"Retry-After": "1", "RateLimit": `"resolvers";r=0;t=0`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var refused atomic.Pointer[time.Time]
			files := servers.NewFiles(tiny.Files)
			server := servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if refused.CompareAndSwap(nil, new(time.Now())) {
					w.Header().Set(name, value)
					w.WriteHeader(http.StatusTooManyRequests)
					return
				}
				if waited := time.Since(*refused.Load()); waited < time.Second {
					t.Errorf("a request came after %v", waited)
				}
				files.ServeHTTP(w, r)
			}))
			loads(t, server.URL, nil, tiny)
		})
	}
}

func TestGivingUp(t *testing.T) {
	many := servers.NewModel(3, 1, 400, 16, 4096)
	for fault, words := range map[servers.Fault]string{servers.SlowDown: "Reduce your request rate", servers.Stall: "sent nothing"} {
		server := spoiled(t, many, func(w http.ResponseWriter, r *http.Request, files *servers.Files) {
			if strings.HasPrefix(r.Header.Get("Range"), "bytes=8-") || strings.HasSuffix(r.URL.Path, ".json") {
				files.ServeHTTP(w, r)
			} else {
				fault.Serve(w, r, files, 0)
			}
		})
		fsys, name := open(t, server.URL, &remote.Options{Timeout: 500 * time.Millisecond})
		_, err := servers.Load(t.Context(), fsys, name, &safetensors.LoadOptions{Slice: safetensors.Shard(0, 0, 2)})
		testkit.Fails(t, err, err, "gave up", words)
		if requests := len(server.Requests()); requests > 300 {
			t.Errorf("%d requests were made, as if each of 400 ranges had its own tries", requests)
		}
	}
	server := servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", time.Now().Add(24*time.Hour).UTC().Format(http.TimeFormat))
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	_ = fails(t, server.URL, nil, nil, "asked to wait 2")
}

// Without the cancel, each of these would take minutes.
func TestACancelEndsEveryWait(t *testing.T) {
	for _, atOnce := range []bool{false, true} {
		for _, stalled := range []bool{false, true} {
			ctx, cancel := context.WithCancel(t.Context())
			files := servers.NewFiles(tiny.Files)
			server := servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if !atOnce && !isData(r) {
					files.ServeHTTP(w, r)
					return
				}
				time.AfterFunc(10*time.Millisecond, cancel)
				if stalled {
					servers.StalledBody.Serve(w, r, files, 0)
				}
				w.Header().Set("Retry-After", "500")
				w.WriteHeader(http.StatusTooManyRequests)
			}))
			fsys, name := open(t, server.URL, &remote.Options{Timeout: time.Hour})
			_, err := servers.Load(ctx, fsys, name, nil)
			testkit.Fails(t, err, context.Canceled)
			cancel()
		}
	}
}

func TestEachCauseHasItsMessage(t *testing.T) {
	secure, plain := servers.StartTLS(t, servers.NewFiles(tiny.Files)), servers.Start(t, servers.NewFiles(tiny.Files))
	trusting := &remote.Options{TLS: &tls.Config{RootCAs: x509.NewCertPool()}}
	trusting.TLS.RootCAs.AddCert(secure.Certificate())
	loads(t, secure.URL, trusting, tiny)
	loads(t, secure.URL, &remote.Options{Transport: secure.Client().Transport}, tiny)
	_ = fails(t, secure.URL, nil, nil, "certificate", "SSL_CERT_FILE")
	_ = fails(t, strings.Replace(plain.URL, "http", "https", 1), nil, nil, "does not speak TLS")
	downgrading := servers.StartTLS(t, http.RedirectHandler(plain.URL, http.StatusFound))
	_ = fails(t, downgrading.URL, trusting, nil, "from https to http")
	_ = fails(t, servers.Start(t, http.RedirectHandler("/again", http.StatusFound)).URL, nil, nil, "redirects more than")
	plain.Close()
	_ = fails(t, plain.URL, nil, nil, "cannot connect", "host and port")
	for _, address := range []string{"", "models/llama", "ftp://127.0.0.1/x", "s3://bucket/key", "http://", "http:///x", "http://127.0.0.1:1/a/.."} {
		_ = fails(t, address, nil, fs.ErrInvalid)
	}
	_ = fails(t, secure.URL, &remote.Options{Timeout: -1}, fs.ErrInvalid, "Timeout")
}

func TestSecretsStayWithTheirServer(t *testing.T) {
	elsewhere := servers.Start(t, servers.NewFiles(tiny.Files))
	origin := servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "hush" || r.Header.Get("X-Key") != "hush" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.Redirect(w, r, elsewhere.URL+r.URL.Path, http.StatusFound)
	}))
	loads(t, strings.Replace(origin.URL, "//", "//me:hush@", 1), &remote.Options{Header: http.Header{"x-key": {"hush"}}}, tiny)
	for _, r := range elsewhere.Requests() {
		if r.Header.Get("Authorization") != "" || r.Header.Get("X-Key") != "" {
			t.Errorf("another port got %v", r.Header)
		}
	}
	_ = fails(t, origin.URL, nil, fs.ErrPermission, "credentials")
}

func TestNoErrorOrLogShowsASecret(t *testing.T) {
	echo := func(status int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			http.Error(w, fmt.Sprint(r.URL, " ", r.URL.Query(), r.Header), status)
		}
	}
	for _, handler := range []http.HandlerFunc{
		echo(http.StatusForbidden), echo(http.StatusBadGateway), echo(http.StatusTeapot),
		func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "http://[::1/x?signature=SECRET-4")
			w.WriteHeader(http.StatusFound)
		},
	} {
		var book logbook
		opts := &remote.Options{Header: http.Header{"X-Key": {"Key SECRET-1"}}, Timeout: 100 * time.Millisecond, Logger: book.logger()}
		address := strings.Replace(servers.Start(t, handler).URL, "//", "//me:SECRET-2@", 1) + "/m.safetensors?signature=SECRET%2F3"
		for _, address := range []string{address, address + "\x7f", strings.Replace(address, "-2", "/2", 1)} {
			if said := fails(t, address, opts, nil).Error() + book.text.String(); strings.Contains(said, "SECRET") {
				t.Error(said)
			}
		}
	}
}

func TestFilesAreOrdinary(t *testing.T) {
	want := model.Files[first]
	fsys, name := open(t, servers.Start(t, servers.NewFiles(model.Files)).URL+"/"+first, nil)
	got, err := fs.ReadFile(fsys, name)
	check(t, err)
	testkit.SameBytes(t, name, got, want)
	f, err := fsys.Open(name)
	check(t, err)
	if n, err := f.(io.ReaderAt).ReadAt(got, 7); n != len(want)-7 || !errors.Is(err, io.EOF) {
		t.Errorf("a read past the end gave %d, %v", n, err)
	}
	testkit.SameBytes(t, name, got[:len(want)-7], want[7:])
	_, err = f.(io.ReaderAt).ReadAt(got, -1)
	testkit.Fails(t, err, fs.ErrInvalid)
	check(t, f.Close())
	testkit.Fails(t, f.Close(), fs.ErrClosed)
}

func TestAProgramLinksOnlyWhatItImports(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil || testing.Short() {
		testkit.Lacks(t, testkit.Long, "it runs the go command (%v)", err)
	}
	// S3 links no shared library but the parts of libc, since any other could be missing.
	for pattern, unwanted := range map[string]string{".": "github.com/aws/", "../gds/...": "net/http", "./s3": ` -l([^dp]|d[^l]|p[^t])`} {
		linked, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{if not .Standard}}{{join .CgoLDFLAGS " "}}{{end}}`, pattern).Output()
		check(t, err)
		if regexp.MustCompile(unwanted).Match(linked) {
			t.Errorf("%s links %s", pattern, unwanted)
		}
	}
}
