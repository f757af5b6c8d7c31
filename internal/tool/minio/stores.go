package minio

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A Store is a program that serves the S3 API.
type Store struct {
	Name    string // also its folder under PENSTOCK_TEST_PREFIXES
	program string
	// recipe says how to run it on loopback, with its files in dir. It serves S3 at ports[0].
	recipe func(dir string, ports []string) recipe
}

type recipe struct {
	args, env []string
	files     map[string]string // written into dir first
	// prepare, if set, is repeated until it succeeds, once the server runs. run calls the program with other arguments.
	prepare func(run func(args ...string) (string, error)) error
}

// The stores that CI installs from conda-forge.
var (
	MinIO     = Store{"minio", "minio", minioRecipe}
	SeaweedFS = Store{"seaweedfs", "weed", seaweedRecipe}
	Garage    = Store{"garage", "garage", garageRecipe}
	Rclone    = Store{"rclone", "rclone", rcloneRecipe}
)

// Find returns the program: the one that CI installs, or else the one on PATH.
func (s Store) Find() (string, error) {
	if prefixes := os.Getenv("PENSTOCK_TEST_PREFIXES"); prefixes != "" {
		if path, err := exec.LookPath(filepath.Join(prefixes, s.Name, "bin", s.program)); err == nil {
			return path, nil
		}
	}
	return exec.LookPath(s.program)
}

const loopback = "127.0.0.1"

// freePorts returns as many different ones as any store needs.
func freePorts() (ports []string, err error) {
	for range 8 {
		listener, listenErr := net.Listen("tcp", loopback+":0")
		if listenErr != nil {
			return nil, listenErr
		}
		defer func() { err = errors.Join(err, listener.Close()) }()
		ports = append(ports, strings.TrimPrefix(listener.Addr().String(), loopback+":"))
	}
	return ports, nil
}

func minioRecipe(dir string, ports []string) recipe {
	return recipe{
		args: []string{"server", "--quiet", "--certs-dir", filepath.Join(dir, "certs"), "--address", loopback + ":" + ports[0], filepath.Join(dir, "data")},
		env: []string{
			"MINIO_ROOT_USER=" + Key, "MINIO_ROOT_PASSWORD=" + Secret, "MINIO_SITE_REGION=" + Region,
			"MINIO_BROWSER=off", "MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_CI_CD=on", "MINIO_API_REQUESTS_MAX=4096",
		},
	}
}

func seaweedRecipe(dir string, ports []string) recipe {
	r := recipe{
		args: []string{
			"server", "-dir=" + dir, "-ip=" + loopback, "-ip.bind=" + loopback, "-master.telemetry=false", "-master.peers=none",
			"-master.electionTimeout=200ms", "-master.heartbeatInterval=50ms", "-master.volumeSizeLimitMB=256", "-volume.max=64",
			"-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
		},
		files: map[string]string{"s3.json": fmt.Sprintf(`{"identities": [{"name": "admin", "actions": ["Admin", "Read", "Write", "List"],
			"credentials": [{"accessKey": %q, "secretKey": %q}]}]}`, Key, Secret)},
	}
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		r.args = append(r.args, "-"+part+".port="+ports[2*i], "-"+part+".port.grpc="+ports[2*i+1])
	}
	return r
}

func garageRecipe(dir string, ports []string) recipe {
	config := fmt.Sprintf("metadata_dir = %q\ndata_dir = %q\nreplication_factor = 1\nrpc_bind_addr = %q\nrpc_public_addr = %[3]q\nrpc_secret = %q\n"+
		"[s3_api]\napi_bind_addr = %q\ns3_region = %q\n",
		filepath.Join(dir, "meta"), filepath.Join(dir, "data"), loopback+":"+ports[1], strings.Repeat("5e", 32), loopback+":"+ports[0], Region)
	return recipe{
		args: []string{"server"}, env: []string{"GARAGE_CONFIG_FILE=garage.toml"}, files: map[string]string{"garage.toml": config},
		prepare: func(run func(args ...string) (string, error)) error {
			node, err := run("node", "id", "--quiet")
			id, _, _ := strings.Cut(node, "@")
			for _, args := range [][]string{
				{"layout", "assign", "--zone", "one", "--capacity", "10G", id}, {"layout", "apply", "--version", "1"},
				{"key", "import", "--yes", Key, Secret}, {"key", "allow", "--create-bucket", Key},
			} {
				if err == nil {
					_, err = run(args...)
				}
			}
			return err
		},
	}
}

func rcloneRecipe(dir string, ports []string) recipe {
	return recipe{args: []string{"serve", "s3", "--config", "", "--addr", loopback + ":" + ports[0], "--auth-key", Key + "," + Secret, dir}}
}
