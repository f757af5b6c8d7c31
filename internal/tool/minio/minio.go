// Package minio runs the real MinIO on loopback, for the tests and the benchmark.
package minio

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"
)

// What every server has.
const (
	Key    = "penstock"
	Secret = "penstock-secret"
	Region = "eu-north-1"
	Bucket = "models"
)

// A Server is a MinIO process.
type Server struct {
	URL    string
	Config aws.Config
	API    *s3.Client

	process *os.Process
	ended   chan struct{}
}

// Find returns the program: the one that CI installs, or else the one on PATH.
func Find() (string, error) {
	if prefixes := os.Getenv("PENSTOCK_TEST_PREFIXES"); prefixes != "" {
		if path, err := exec.LookPath(filepath.Join(prefixes, "minio/bin/minio")); err == nil {
			return path, nil
		}
	}
	return exec.LookPath("minio")
}

// Start returns when the bucket is there. The server keeps everything in dir, and contacts nobody.
func Start(ctx context.Context, program, dir string) (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := listener.Addr().String()
	if err := listener.Close(); err != nil {
		return nil, err
	}
	var output bytes.Buffer
	cmd := exec.Command(program, "server", "--quiet", "--certs-dir", filepath.Join(dir, "certs"), "--address", address, filepath.Join(dir, "data"))
	cmd.Env = []string{
		"HOME=" + dir, "MINIO_ROOT_USER=" + Key, "MINIO_ROOT_PASSWORD=" + Secret, "MINIO_SITE_REGION=" + Region,
		"MINIO_BROWSER=off", "MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_CI_CD=on", "MINIO_API_REQUESTS_MAX=4096",
	}
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s := &Server{URL: "http://" + address, process: cmd.Process, ended: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // it ends by a kill, or else its output says why
		close(s.ended)
	}()
	s.Config = aws.Config{
		BaseEndpoint: &s.URL, Region: Region, Credentials: credentials.NewStaticCredentialsProvider(Key, Secret, ""),
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired,
	}
	s.API = s3.NewFromConfig(s.Config, func(o *s3.Options) { o.UsePathStyle = true })
	if err := s.makeBucket(ctx); err != nil {
		s.Stop()
		return nil, fmt.Errorf("MinIO did not start: %w: %.1000s", err, &output)
	}
	return s, nil
}

func (s *Server) makeBucket(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		_, err := s.API.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: new(Bucket)}, func(o *s3.Options) { o.Retryer = aws.NopRetryer{} })
		if err == nil {
			return nil
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-s.ended:
			return errors.New("it has exited")
		case <-ctx.Done():
			return err
		}
	}
}

// Stop kills the server, and waits.
func (s *Server) Stop() {
	_ = s.process.Kill() // it may have ended
	<-s.ended
}

// Put stores an object in parts, as any large one is.
func (s *Server) Put(ctx context.Context, key string, content io.ReaderAt, size int64) error {
	const partBytes, partsAtOnce = 64 << 20, 8
	upload, err := s.API.CreateMultipartUpload(ctx, &s3.CreateMultipartUploadInput{Bucket: new(Bucket), Key: &key})
	if err != nil {
		return err
	}
	parts := make([]types.CompletedPart, max(size-1, 0)/partBytes+1)
	var group errgroup.Group
	group.SetLimit(partsAtOnce)
	for i := range parts {
		group.Go(func() error {
			off, number := int64(i)*partBytes, new(int32(i+1))
			part, err := s.API.UploadPart(ctx, &s3.UploadPartInput{
				Bucket: upload.Bucket, Key: &key, UploadId: upload.UploadId, PartNumber: number,
				Body: io.NewSectionReader(content, off, min(partBytes, size-off)),
			}, s3.WithAPIOptions(signer.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware))
			if err == nil {
				parts[i] = types.CompletedPart{ETag: part.ETag, PartNumber: number}
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	_, err = s.API.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
		Bucket: upload.Bucket, Key: &key, UploadId: upload.UploadId, MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
	})
	return err
}

// Presign returns a URL from which an object can be fetched for that long.
func (s *Server) Presign(ctx context.Context, key string, lasting time.Duration) (string, error) {
	signed, err := s3.NewPresignClient(s.API).PresignGetObject(ctx, &s3.GetObjectInput{Bucket: new(Bucket), Key: &key}, s3.WithPresignExpires(lasting))
	if err != nil {
		return "", err
	}
	return signed.URL, nil
}
