//go:build linux

package checkpoint

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/servers"
	"github.com/penstock-go/penstock/internal/tool/minio"
	_ "github.com/penstock-go/penstock/remote/s3"
)

// The stores answer through a proxy with TLS, which throttles, fails or cuts off one request in 40.
func TestModelOnS3(t *testing.T) {
	needTime(t)
	for i, kind := range []minio.Store{minio.MinIO, minio.SeaweedFS, minio.Garage} {
		t.Run(kind.Name, func(t *testing.T) {
			program, err := kind.Find()
			if err != nil {
				testkit.Lacks(t, "s3-stores", "%v", err)
			}
			home := servers.Isolate(t)
			server, err := kind.Start(t.Context(), program, quickDir(t))
			check(t, err)
			t.Cleanup(server.Stop)
			var requests atomic.Int64
			direct, faults := servers.Proxy(t, server.URL), []servers.Fault{servers.SlowDown, servers.Internal, servers.Reset, servers.Cut, servers.TooMany}
			proxy := servers.StartTLS(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if n := requests.Add(1); n%40 == 0 {
					faults[n/40%5].Serve(w, r, direct, 10)
				} else {
					direct.ServeHTTP(w, r)
				}
			}))
			bundle := filepath.Join(home, "ca.pem")
			check(t, os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw}), 0o600))
			for name, value := range map[string]string{
				"AWS_ENDPOINT_URL": proxy.URL, "AWS_CA_BUNDLE": bundle, "AWS_REGION": minio.Region, "AWS_ACCESS_KEY_ID": minio.Key, "AWS_SECRET_ACCESS_KEY": minio.Secret,
			} {
				t.Setenv(name, value)
			}
			for seed := range max(1, *modelSeeds/12) {
				runModel(t, fmt.Sprintf("s3://%s/team a/run+%d", minio.Bucket, seed), 3*seed+uint64(i), 14)
			}
		})
	}
}
